//! The crate's values as Python objects.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use rushlight::autograd::is_grad_enabled;
use rushlight::{DType, Device, Dims, Scalar, Tensor};

use crate::argument::{Argument, Either, Object};
use crate::error::{Fallible, fail, require};
use crate::tensor::PyTensor;
use crate::types::{PyDType, PyDevice};

/// The call that a result belongs to.
pub struct Context<'a, 'py> {
    pub py: Python<'py>,
    pub arguments: &'a [Option<Borrowed<'a, 'py, PyAny>>],
}

/// A type that a function can return.
pub trait Output {
    /// The type as Python annotates it.
    fn hint() -> String;

    fn into_python<'py>(self, context: &Context<'_, 'py>) -> Fallible<Bound<'py, PyAny>>;
}

/// The first argument, which was changed in place.
pub struct Same;

impl From<()> for Same {
    fn from((): ()) -> Self {
        Self
    }
}

/// The first argument, which from now on is this tensor.
pub struct Become(pub Tensor);

/// A shape.
pub struct Size(pub Dims);

/// The named pair of values and indices that an operation returns.
pub struct Pair(pub &'static str, pub (Tensor, Tensor));

/// A value that PyO3 converts.
pub struct Plain<T>(pub T);

pub fn size<'py>(py: Python<'py>, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
    static SIZE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    SIZE.import(py, "rushlight._types", "Size")?.call1((PyTuple::new(py, shape)?,))
}

pub fn number(py: Python, value: Scalar) -> PyResult<Bound<PyAny>> {
    match value {
        Scalar::Bool(value) => value.into_bound_py_any(py),
        Scalar::Int(value) => value.into_bound_py_any(py),
        Scalar::Float(value) => value.into_bound_py_any(py),
    }
}

macro_rules! outputs {
    ($($type:ty, $hint:literal, |$value:pat, $context:ident| $convert:expr;)*) => {$(
        impl Output for $type {
            fn hint() -> String {
                $hint.into()
            }

            fn into_python<'py>(self, $context: &Context<'_, 'py>) -> Fallible<Bound<'py, PyAny>> {
                let $value = self;
                Ok($convert)
            }
        }
    )*};
}

outputs! {
    (), "None", |(), context| context.py.None().into_bound(context.py);
    bool, "bool", |value, context| value.into_bound_py_any(context.py)?;
    usize, "int", |value, context| value.into_bound_py_any(context.py)?;
    String, "str", |value, context| value.into_bound_py_any(context.py)?;
    Scalar, "Any", |value, context| number(context.py, value)?;
    Object, "Any", |value, context| value.into_bound(context.py);
    DType, "dtype", |value, context| PyDType::object(context.py, value);
    Device, "device", |value, context| PyDevice::object(context.py, value);
    Size, "Size", |Size(shape), context| size(context.py, &shape)?;
    Same, "Tensor", |Same, context| context.arguments[0].expect("it has an argument").to_owned();
    Become, "Tensor", |Become(tensor), context| {
        let object = Same.into_python(context)?;
        object.cast::<PyTensor>().map_err(PyErr::from)?.get().replace(tensor);
        object
    };
    Tensor, "Tensor", |tensor, context| PyTensor::result(context, tensor)?;
    (Tensor, Tensor), "tuple[Tensor, Tensor]", |(first, second), context| vec![first, second].into_python(context)?;
    Pair, "Any", |Pair(name, (values, indices)), context| {
        static NAMED_RESULT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let class = NAMED_RESULT.import(context.py, "rushlight._types", "named_result")?.call1((name, "values", "indices"))?;
        class.call1((values.into_python(context)?, indices.into_python(context)?))?
    };
}

impl<T: for<'py> IntoPyObject<'py>> Output for Plain<T> {
    fn hint() -> String {
        "Any".into()
    }

    fn into_python<'py>(self, context: &Context<'_, 'py>) -> Fallible<Bound<'py, PyAny>> {
        Ok(self.0.into_bound_py_any(context.py)?)
    }
}

impl<T: Output> Output for Option<T> {
    fn hint() -> String {
        format!("{} | None", T::hint())
    }

    fn into_python<'py>(self, context: &Context<'_, 'py>) -> Fallible<Bound<'py, PyAny>> {
        self.map_or_else(|| ().into_python(context), |value| value.into_python(context))
    }
}

impl<T: Output> Output for Vec<T> {
    fn hint() -> String {
        format!("tuple[{}, ...]", T::hint())
    }

    fn into_python<'py>(self, context: &Context<'_, 'py>) -> Fallible<Bound<'py, PyAny>> {
        let items: Vec<_> = self.into_iter().map(|item| item.into_python(context)).collect::<Fallible<_>>()?;
        Ok(PyTuple::new(context.py, items)?.into_any())
    }
}

impl<A: Output, B: Output> Output for Either<A, B> {
    fn hint() -> String {
        "Any".into()
    }

    fn into_python<'py>(self, context: &Context<'_, 'py>) -> Fallible<Bound<'py, PyAny>> {
        match self {
            Self::First(first) => first.into_python(context),
            Self::Second(second) => second.into_python(context),
        }
    }
}

/// Copies a result, or each of several, into what the caller gave as `out=`.
pub fn write_out(name: &str, result: &Bound<PyAny>, out: &Bound<PyAny>, same_dtype: bool) -> Fallible<()> {
    let Some(result) = PyTensor::of(result) else {
        let fits = Vec::<Tensor>::extract(out)?.is_some_and(|outs| Some(outs.len()) == result.len().ok());
        require!(fits, Type, "{name}(): argument 'out' must be a tuple with a tensor for each result");
        return result
            .try_iter()?
            .zip(out.try_iter()?)
            .try_for_each(|(result, out)| write_out(name, &result?, &out?, same_dtype));
    };
    let Ok(object) = out.cast::<PyTensor>() else { fail!(Type, "{name}(): argument 'out' must be Tensor") };
    let mut out = object.get().tensor();
    let is_tracked = is_grad_enabled() && (result.requires_grad() || out.requires_grad());
    require!(
        !is_tracked,
        Runtime,
        "{name}(): functions with out=... arguments don't support automatic differentiation"
    );
    require!(
        result.dtype() == out.dtype() || (!same_dtype && result.dtype().category() <= out.dtype().category()),
        Runtime,
        "{name}(): result type {} can't be cast to {}",
        result.dtype(),
        out.dtype()
    );
    require!(
        result.device() == out.device(),
        Runtime,
        "{name}(): the result is on {}, but out is on {}",
        result.device(),
        out.device()
    );
    if out.shape() != result.shape() {
        // As in PyTorch, an output of another shape is resized, in its own memory if that is large enough.
        let strides = rushlight::Layout::contiguous(result.shape()).strides;
        let resized = out.as_strided(result.shape(), &strides, out.layout().offset);
        require!(
            resized.is_ok() || !out.array().buffer.is_borrowed(),
            Runtime,
            "{name}(): out is too small, and shares its memory, so it cannot be resized"
        );
        out = out.with_data(&resized.or_else(|_| Tensor::empty(result.shape(), out.dtype(), out.device()))?)?;
        object.get().replace(out.clone());
    }
    Ok(out.copy_(&result)?)
}
