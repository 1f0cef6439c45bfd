//! New tensors, from data, from a value, or at random.

use pyo3::prelude::*;
use rushlight::{DType, Device, Scalar, Shape, Tensor, default_dtype};

use crate::argument::{Either, Ints, MemoryFormat, Object, Operand, Spread, Strided};
use crate::error::{Fallible, fail};
use crate::output::Same;
use crate::registry::{FUNCTION, Function, METHOD, OUT, define};
use crate::types::{DEFAULT_DEVICE, PyGenerator};
use crate::{nested, numpy_exchange};

type Source = Option<Py<PyGenerator>>;

/// What the keywords of a constructor ask for.
struct Options {
    dtype: Option<DType>,
    device: Device,
}

impl Options {
    fn float(&self) -> DType {
        self.dtype.unwrap_or(default_dtype())
    }
}

/// Declares constructors, which all take the same further keywords.
macro_rules! constructors {
    ($list:ident, $options:ident; $(#[doc = $summary:literal] fn $name:ident($($parameter:ident: $type:ty $(= $default:expr)?),*
        $(; $keyword:ident: $keyword_type:ty)?) $body:block)*) => {
        define! { $list; $(
            #[doc = $summary]
            [FUNCTION | OUT] fn $name(
                $($parameter: $type $(= $default)?),*; $($keyword: $keyword_type = None,)? dtype: Option<DType> = None, layout: Option<Strided> = None,
                device: Option<Device> = None, requires_grad: bool = False, pin_memory: Option<bool> = False
            ) -> Tensor {
                let ($options, _) = (Options { dtype, device: device.unwrap_or_else(|| *DEFAULT_DEVICE.lock()) }, (layout, pin_memory));
                leaf($body, requires_grad)?
            }
        )* }
    };
}

/// Declares constructors that take their shape, and by default their dtype, device and order, from a tensor.
macro_rules! lookalikes {
    ($list:ident, $out:ident; $(#[doc = $summary:literal] fn $name:ident($($parameter:ident: $type:ty)? $(; $keyword:ident: $keyword_type:ty)?) $body:block)*) => {
        define! { $list; $(
            #[doc = $summary]
            [FUNCTION] fn $name(
                input: Tensor $(, $parameter: $type)?; $($keyword: $keyword_type = None,)? dtype: Option<DType> = None, layout: Option<Strided> = None,
                device: Option<Device> = None, requires_grad: bool = False, pin_memory: Option<bool> = False, memory_format: Option<MemoryFormat> = None
            ) -> Tensor {
                let (order, _) = (memory_format.unwrap_or(MemoryFormat::Preserve).layout(input.layout())?, (layout, pin_memory));
                let $out: Tensor = rushlight::backend::Array::empty_with(order, dtype.unwrap_or(input.dtype()), device.unwrap_or(input.device()))?.into();
                leaf($body, requires_grad)?
            }
        )* }
    };
}

fn leaf(tensor: Tensor, requires_grad: bool) -> Fallible<Tensor> {
    Ok(if requires_grad { tensor.requiring_grad()? } else { tensor })
}

fn filled(out: Tensor, value: impl Into<Scalar>) -> Fallible<Tensor> {
    Ok(out.fill_(value.into()).map(|()| out)?)
}

fn endpoint(value: &Operand) -> Fallible<f64> {
    Ok(match value {
        Operand::Scalar(value) => value.to(),
        Operand::Tensor(value) if value.rank() == 0 => value.item()?.to(),
        Operand::Tensor(value) => {
            fail!(Runtime, "linspace: an end must be a number or have no dimensions, not {}", Shape(value.shape()))
        }
    })
}

/// The drawn values, in the memory order of `out`.
fn arranged(out: Tensor, drawn: Tensor) -> Fallible<Tensor> {
    Ok(if out.layout().is_contiguous() { drawn } else { out.copy_(&drawn).map(|()| out)? })
}

fn uniform(source: &Source, low: f64, high: f64, like: &Tensor) -> Fallible<Tensor> {
    Ok(PyGenerator::or_global(source).uniform(low, high, like.shape(), like.dtype(), like.device())?)
}

fn normal(source: &Source, mean: f64, deviation: f64, like: &Tensor) -> Fallible<Tensor> {
    Ok(PyGenerator::or_global(source).normal(mean, deviation, like.shape(), like.dtype(), like.device())?)
}

/// `data` as a tensor. Unless `copy`, that is `data` itself or shares its memory where it can.
fn from_data(data: &Object, dtype: Option<DType>, device: Option<Device>, copy: bool) -> Fallible<Tensor> {
    Python::attach(|py| {
        let data = data.bind(py);
        let (tensor, is_fresh) = match nested::as_block(data)? {
            Some(block) => (block, false),
            None => (nested::to_tensor(data, dtype)?, true),
        };
        let home =
            if data.is_instance_of::<crate::tensor::PyTensor>() { tensor.device() } else { *DEFAULT_DEVICE.lock() };
        let (device, dtype) = (device.unwrap_or(home), dtype.unwrap_or(tensor.dtype()));
        Ok(if copy && !is_fresh {
            tensor.detach().copy_with(tensor.layout().compacted(), device, dtype)?
        } else {
            tensor.to(device, dtype)?
        })
    })
}

pub fn declare(list: &mut Vec<Function>) {
    constructors! { list, options;
        /// A tensor whose elements are not yet set.
        fn empty(size: Spread; memory_format: Option<MemoryFormat>) {
            let order = memory_format.unwrap_or(MemoryFormat::Contiguous).layout(&rushlight::Layout::contiguous(&size.0.sizes()?))?;
            rushlight::backend::Array::empty_with(order, options.float(), options.device)?.into()
        }
        /// A tensor of zeros.
        fn zeros(size: Spread) { Tensor::zeros(&size.0.sizes()?, options.float(), options.device)? }
        /// A tensor of ones.
        fn ones(size: Spread) { Tensor::full(&size.0.sizes()?, 1, options.float(), options.device)? }
        /// A tensor with one value throughout.
        fn full(size: Ints, fill_value: Scalar) {
            Tensor::full(&size.sizes()?, fill_value, options.dtype.unwrap_or(fill_value.dtype()), options.device)?
        }
        /// The numbers from `start`, in steps of `step`, that come before `end`. One number alone is the end.
        fn arange(start: Option<Scalar> = None, end: Option<Scalar> = None, step: Scalar = 1) {
            let (start, end) = match (start, end) {
                (Some(start), Some(end)) => (start, end),
                (Some(end), None) | (None, Some(end)) => (0.into(), end),
                (None, None) => fail!(Type, "arange() missing required argument 'end'"),
            };
            let dtype = [start, end, step].iter().fold(DType::I64, |dtype, value| dtype.promote(value.dtype()));
            Tensor::arange(start, end, step, options.dtype.unwrap_or(dtype), options.device)?
        }
        /// `steps` evenly spaced values from `start` to `end`, both included.
        fn linspace(start: Operand, end: Operand, steps: usize) {
            Tensor::linspace(endpoint(&start)?, endpoint(&end)?, steps, options.float(), options.device)?
        }
        /// Numbers drawn evenly from [0, 1).
        fn rand(size: Spread; generator: Source) {
            PyGenerator::or_global(&generator).uniform(0.0, 1.0, &size.0.sizes()?, options.float(), options.device)?
        }
        /// Numbers drawn from the standard normal distribution.
        fn randn(size: Spread; generator: Source) {
            PyGenerator::or_global(&generator).normal(0.0, 1.0, &size.0.sizes()?, options.float(), options.device)?
        }
        /// Whole numbers drawn evenly from [low, high). `low` may be left out, and is then 0.
        fn randint(low: Option<i64> = None, high: Option<Either<i64, Ints>> = None, size: Option<Ints> = None; generator: Source) {
            let (low, high, size) = match (low, high, size) {
                (low, Some(Either::First(high)), Some(size)) => (low.unwrap_or(0), high, size),
                (Some(high), Some(Either::Second(size)), None) | (Some(high), None, Some(size)) => (0, high, size),
                _ => fail!(Type, "randint() takes (high, size) or (low, high, size), where size is a tuple"),
            };
            PyGenerator::or_global(&generator).integers(low, high, &size.sizes()?, options.dtype.unwrap_or(DType::I64), options.device)?
        }
        /// The numbers below `n` in a random order.
        fn randperm(n: usize; generator: Source) {
            PyGenerator::or_global(&generator).permutation(n, options.device)?.to_dtype(options.dtype.unwrap_or(DType::I64))?
        }
    }
    lookalikes! { list, out;
        /// A tensor like the input, whose elements are not yet set.
        fn empty_like() { out }
        /// Zeros in a tensor like the input.
        fn zeros_like() { filled(out, 0)? }
        /// Ones in a tensor like the input.
        fn ones_like() { filled(out, 1)? }
        /// One value throughout a tensor like the input.
        fn full_like(fill_value: Scalar) { filled(out, fill_value)? }
        /// Numbers drawn evenly from [0, 1), in a tensor like the input.
        fn rand_like(; generator: Source) { arranged(out.clone(), uniform(&generator, 0.0, 1.0, &out)?)? }
        /// Standard normal numbers in a tensor like the input.
        fn randn_like(; generator: Source) { arranged(out.clone(), normal(&generator, 0.0, 1.0, &out)?)? }
    }
    define! { list;
        /// A new tensor with a copy of a number, nested sequences, an array or a tensor.
        [FUNCTION] fn tensor(data: Object; dtype: Option<DType> = None, device: Option<Device> = None, requires_grad: bool = False, pin_memory: bool = False) -> Tensor {
            let _ = pin_memory;
            leaf(from_data(&data, dtype, device, true)?, requires_grad)?
        }
        /// The data as a tensor, sharing its memory and history where that is possible.
        [FUNCTION] fn as_tensor(data: Object, dtype: Option<DType> = None, device: Option<Device> = None) -> Tensor {
            from_data(&data, dtype, device, false)?
        }
        /// A tensor that shares the memory of a NumPy array.
        [FUNCTION] fn from_numpy(ndarray: Object) -> Tensor { Python::attach(|py| numpy_exchange::share(ndarray.bind(py)))? }
        /// Fills the tensor with numbers drawn evenly from the first bound up to the second.
        [METHOD] fn uniform_(input: Tensor, a: f64 = 0, b: f64 = 1; generator: Source = None) -> Same {
            input.copy_(&uniform(&generator, a, b, &input)?)?.into()
        }
        /// Fills the tensor with normally distributed numbers.
        [METHOD] fn normal_(input: Tensor, mean: f64 = 0, std: f64 = 1; generator: Source = None) -> Same {
            input.copy_(&normal(&generator, mean, std, &input)?)?.into()
        }
    }
}
