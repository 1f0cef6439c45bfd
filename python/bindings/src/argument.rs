//! Python objects as the crate's values.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyRange, PyString, PyTuple};
use rushlight::{Arg, DType, Device, Dims, Scalar, Tensor};
use smallvec::SmallVec;

use crate::error::{Fallible, fail, require};
use crate::numpy_exchange;
use crate::tensor::PyTensor;
use crate::types::{PyDType, PyDevice, PyGenerator};

/// A type that a parameter can have.
pub trait Argument: Sized + Send {
    /// Whether several positional arguments may stand for one.
    const VARIADIC: bool = false;

    /// The type as Python annotates it.
    fn hint() -> String;

    /// The value, or `None` if the object is of the wrong type.
    fn extract(object: &Bound<PyAny>) -> Fallible<Option<Self>>;

    /// How many tensor elements it brings.
    fn elements(&self) -> usize {
        0
    }
}

macro_rules! arguments {
    ($($type:ty, $hint:literal, |$object:ident| $extract:expr $(, elements |$value:ident| $elements:expr)?;)*) => {$(
        impl Argument for $type {
            fn hint() -> String {
                $hint.into()
            }

            fn extract($object: &Bound<PyAny>) -> Fallible<Option<Self>> {
                Ok($extract)
            }

            $(fn elements(&self) -> usize {
                let $value = self;
                $elements
            })?
        }
    )*};
}

pub(crate) use arguments;

/// Any object at all.
pub type Object = Py<PyAny>;

/// A tensor or a number.
pub enum Operand {
    Tensor(Tensor),
    Scalar(Scalar),
}

impl Operand {
    #[inline]
    pub fn arg(&self) -> Arg<'_> {
        match self {
            Self::Tensor(tensor) => Arg::Tensor(tensor),
            Self::Scalar(value) => Arg::Scalar(*value),
        }
    }

    #[inline]
    pub fn args(operands: &[Self]) -> SmallVec<[Arg<'_>; 4]> {
        operands.iter().map(Self::arg).collect()
    }
}

/// One integer, or a sequence of them.
#[derive(Default)]
pub struct Ints(pub SmallVec<[isize; 5]>);

impl Ints {
    /// The integers as sizes, none of which may be negative.
    pub fn sizes(&self) -> Fallible<Dims> {
        require!(self.0.iter().all(|&size| size >= 0), Runtime, "expected no negative number in {:?}", &self.0[..]);
        Ok(self.0.iter().map(|&size| size as usize).collect())
    }
}

impl std::ops::Deref for Ints {
    type Target = [isize];

    fn deref(&self) -> &[isize] {
        &self.0
    }
}

/// [`Ints`] that may also be given as separate arguments.
pub struct Spread(pub Ints);

/// The order of dimensions in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum MemoryFormat {
    Contiguous,
    Preserve,
    /// With the rank that it applies to.
    ChannelsLast(usize),
}

/// `torch.strided`, the only layout.
pub struct Strided;

/// A number of Python's or NumPy's.
pub fn number(object: &Bound<PyAny>) -> Fallible<Option<Scalar>> {
    Ok(if let Ok(value) = object.cast_exact::<PyFloat>() {
        Some(Scalar::Float(value.value()))
    } else if let Ok(value) = object.cast_exact::<PyBool>() {
        Some(Scalar::Bool(value.is_true()))
    } else if object.is_instance_of::<PyInt>() {
        Some(Scalar::Int(object.extract()?))
    } else if object.is_instance_of::<PyFloat>() {
        Some(Scalar::Float(object.extract()?))
    } else {
        numpy_exchange::scalar(object)?.map(|(value, _)| value)
    })
}

/// A number, or a tensor with one element.
fn scalar(object: &Bound<PyAny>) -> Fallible<Option<Scalar>> {
    match number(object)? {
        Some(value) => Ok(Some(value)),
        None => {
            Ok(PyTensor::of(object).filter(|tensor| tensor.numel() == 1).map(|tensor| tensor.item()).transpose()?)
        }
    }
}

fn integer(object: &Bound<PyAny>) -> Fallible<Option<i64>> {
    if object.is_exact_instance_of::<PyInt>() {
        return Ok(Some(object.extract()?));
    }
    let is_integer = |value: &Scalar| match value {
        Scalar::Bool(_) => !object.is_instance_of::<PyTensor>(),
        other => matches!(other, Scalar::Int(_)),
    };
    Ok(scalar(object)?.filter(is_integer).map(Scalar::to))
}

fn items<T: Argument, C: Default + Extend<T>>(object: &Bound<PyAny>) -> Fallible<Option<C>> {
    let mut values = C::default();
    let mut add =
        |item: &Bound<PyAny>| T::extract(item).map(|value| value.map(|value| values.extend([value])).is_some());
    if let Ok(tuple) = object.cast::<PyTuple>() {
        for item in tuple.iter_borrowed() {
            if !add(&item)? {
                return Ok(None);
            }
        }
    } else if let Ok(list) = object.cast::<PyList>() {
        for item in list {
            if !add(&item)? {
                return Ok(None);
            }
        }
    } else {
        return Ok(None);
    }
    Ok(Some(values))
}

fn ints(object: &Bound<PyAny>) -> Fallible<Option<Ints>> {
    if !object.is_exact_instance_of::<PyInt>() {
        if let Some(values) = items::<isize, _>(object)? {
            return Ok(Some(Ints(values)));
        }
        if object.is_instance_of::<PyRange>() && object.len()? <= rushlight::MAX_RANK {
            return Ok(Some(Ints(object.extract::<Vec<isize>>()?.into())));
        }
    }
    Ok(integer(object)?.map(|value| Ints([value as isize].into_iter().collect())))
}

/// The name of a member of one of the enums in `rushlight._types`.
fn member_of(object: &Bound<PyAny>, class: &str) -> Fallible<Option<String>> {
    if object.get_type().name()? != class {
        return Ok(None);
    }
    Ok(Some(object.getattr(intern!(object.py(), "name"))?.extract()?))
}

arguments! {
    Object, "Any", |object| Some(object.clone().unbind());
    Tensor, "Tensor", |object| PyTensor::of(object), elements |tensor| tensor.numel();
    Operand, "Tensor | float", |object| match PyTensor::of(object) {
        Some(tensor) => Some(Self::Tensor(tensor)),
        None => number(object)?.map(Self::Scalar),
    }, elements |operand| operand.arg().tensor().map_or(0, Tensor::numel);
    Scalar, "float", |object| scalar(object)?;
    f64, "float", |object| scalar(object)?.map(Scalar::to);
    i64, "int", |object| integer(object)?;
    isize, "int", |object| integer(object)?.map(|value| value as isize);
    usize, "int", |object| match integer(object)? {
        Some(value) if value < 0 => fail!(Runtime, "expected a non-negative integer, not {value}"),
        value => value.map(|value| value as usize),
    };
    bool, "bool", |object| match object.cast_exact::<PyBool>() {
        Ok(value) => Some(value.is_true()),
        Err(_) => number(object)?.filter(|value| !matches!(value, Scalar::Float(_))).map(Scalar::to),
    };
    String, "str", |object| object.cast::<PyString>().ok().map(|text| text.to_string());
    Ints, "int | Sequence[int]", |object| ints(object)?;
    DType, "dtype", |object| PyDType::of(object);
    Device, "device | str | int", |object| PyDevice::of(object)?.map(|device| device.resolve()).transpose()?;
    Py<PyGenerator>, "Generator", |object| object.cast::<PyGenerator>().ok().map(|generator| generator.clone().unbind());
    Strided, "layout", |object| member_of(object, "layout")?.map(|_| Self);
    MemoryFormat, "memory_format", |object| member_of(object, "memory_format")?.map(|name| match name.as_str() {
        "channels_last" => Self::ChannelsLast(4),
        "channels_last_3d" => Self::ChannelsLast(5),
        "preserve_format" => Self::Preserve,
        _ => Self::Contiguous,
    });
}

impl Argument for Spread {
    const VARIADIC: bool = true;

    fn hint() -> String {
        Ints::hint()
    }

    fn extract(object: &Bound<PyAny>) -> Fallible<Option<Self>> {
        Ok(ints(object)?.map(Self))
    }
}

impl<T: Argument> Argument for Option<T> {
    const VARIADIC: bool = T::VARIADIC;

    fn hint() -> String {
        format!("{} | None", T::hint())
    }

    #[inline]
    fn extract(object: &Bound<PyAny>) -> Fallible<Option<Self>> {
        if object.is_none() { Ok(Some(None)) } else { Ok(T::extract(object)?.map(Some)) }
    }

    fn elements(&self) -> usize {
        self.as_ref().map_or(0, T::elements)
    }
}

impl<T: Argument> Argument for Vec<T> {
    fn hint() -> String {
        format!("Sequence[{}]", T::hint())
    }

    fn extract(object: &Bound<PyAny>) -> Fallible<Option<Self>> {
        items::<T, _>(object)
    }

    fn elements(&self) -> usize {
        self.iter().map(T::elements).fold(0, usize::saturating_add)
    }
}

/// One of two types, the first if both fit.
pub enum Either<A, B> {
    First(A),
    Second(B),
}

impl<A: Argument, B: Argument> Argument for Either<A, B> {
    const VARIADIC: bool = A::VARIADIC || B::VARIADIC;

    fn hint() -> String {
        format!("{} | {}", A::hint(), B::hint())
    }

    fn extract(object: &Bound<PyAny>) -> Fallible<Option<Self>> {
        match A::extract(object)? {
            Some(first) => Ok(Some(Self::First(first))),
            None => Ok(B::extract(object)?.map(Self::Second)),
        }
    }

    fn elements(&self) -> usize {
        match self {
            Self::First(first) => first.elements(),
            Self::Second(second) => second.elements(),
        }
    }
}

/// References to each of some tensors.
pub fn each(tensors: &[Tensor]) -> SmallVec<[&Tensor; 8]> {
    tensors.iter().collect()
}
