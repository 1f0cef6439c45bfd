//! Reductions, scans and sorting.

use rushlight::backend::Combine;
use rushlight::{DType, Tensor};

use crate::argument::{Either, Ints, Spread};
use crate::error::{Fallible, fail, require};
use crate::output::Pair;
use crate::registry::{FUNCTION, Function, KERNEL, METHOD, OPERATOR, define};

/// Dimensions to reduce. None means all of them.
type Axes = Option<Ints>;

fn axes(dims: &Axes) -> &[isize] {
    dims.as_deref().unwrap_or_default()
}

/// Runs an operation on the input converted to `dtype`, and gives its result that dtype.
fn in_dtype(
    input: Tensor,
    dtype: Option<DType>,
    operation: impl FnOnce(&Tensor) -> rushlight::Result<Tensor>,
) -> Fallible<Tensor> {
    Ok(match dtype {
        Some(dtype) => operation(&input.to_dtype(dtype)?)?.to_dtype(dtype)?,
        None => operation(&input)?,
    })
}

/// The three meanings of `max` and `min`.
fn extreme(
    combine: Combine,
    input: &Tensor,
    dim: Option<Either<Tensor, isize>>,
    other: Option<Tensor>,
    keepdim: bool,
) -> Fallible<Either<Tensor, Pair>> {
    let (is_max, name) = if combine == Combine::Max { (true, "max") } else { (false, "min") };
    require!(dim.is_none() || other.is_none(), Type, "{name}(): give either dim or other, not both");
    let second = dim.or(other.map(Either::First));
    require!(!keepdim || matches!(second, Some(Either::Second(_))), Type, "{name}(): keepdim needs a dim");
    Ok(match second {
        None => Either::First(if is_max { input.amax(&[], false) } else { input.amin(&[], false) }?),
        Some(Either::First(other)) => {
            Either::First(if is_max { input.maximum(&other) } else { input.minimum(&other) }?)
        }
        Some(Either::Second(dim)) => Either::Second(Pair(name, input.extreme_along(combine, dim, keepdim)?)),
    })
}

/// For `any` and `all`, an empty list of dimensions reduces none.
fn truth(
    input: &Tensor,
    dims: &Axes,
    keepdim: bool,
    test: fn(&Tensor, &[isize], bool) -> rushlight::Result<Tensor>,
) -> Fallible<Tensor> {
    Ok(if dims.as_ref().is_some_and(|dims| dims.is_empty()) {
        test(&input.unsqueeze(0)?, &[0], false)?
    } else {
        test(input, axes(dims), keepdim)?
    })
}

macro_rules! spreads {
    ($list:ident; $(#[doc = $summary:literal] $name:ident)*) => {
        define! { $list; $(
            #[doc = $summary]
            [OPERATOR] fn $name(input: Tensor, dim: Option<crate::argument::Object> = None, unbiased: Option<bool> = None, keepdim: bool = False; correction: Option<f64> = None) -> Tensor {
                let (dims, unbiased) = dims_or_flag(dim, unbiased)?;
                require!(unbiased.is_none() || correction.is_none(), Type, "give either unbiased or correction, not both");
                input.$name(axes(&dims), correction.or(unbiased.map(f64::from)).unwrap_or(1.0), keepdim)?
            }
        )* }
    };
}

/// `var(x, False)` gives `unbiased` in the place of the dimensions.
fn dims_or_flag(second: Option<crate::argument::Object>, unbiased: Option<bool>) -> Fallible<(Axes, Option<bool>)> {
    use pyo3::prelude::*;
    let Some(second) = second else { return Ok((None, unbiased)) };
    Python::attach(|py| match second.bind(py).cast::<pyo3::types::PyBool>() {
        Ok(_) if unbiased.is_some() => fail!(Type, "argument 'unbiased' was given twice"),
        Ok(flag) => Ok((None, Some(flag.is_true()))),
        Err(_) => match <Ints as crate::argument::Argument>::extract(second.bind(py))? {
            Some(dims) => Ok((Some(dims), unbiased)),
            None => fail!(Type, "argument 'dim' must be an int or a tuple of ints"),
        },
    })
}

pub fn declare(list: &mut Vec<Function>) {
    spreads! { list;
        /// The variance: the sum of squared distances from the mean, over their number less `correction`.
        var
        /// The square root of `var`.
        std
    }
    define! { list;
        /// The sum over some dimensions, or all.
        [OPERATOR] fn sum(input: Tensor, dim: Axes = None, keepdim: bool = False; dtype: Option<DType> = None) -> Tensor {
            in_dtype(input, dtype, |input| input.sum(axes(&dim), keepdim))?
        }
        /// The mean over some dimensions, or all.
        [OPERATOR] fn mean(input: Tensor, dim: Axes = None, keepdim: bool = False; dtype: Option<DType> = None) -> Tensor {
            in_dtype(input, dtype, |input| input.mean(axes(&dim), keepdim))?
        }
        /// The product over one dimension, or all.
        [OPERATOR] fn prod(input: Tensor, dim: Option<isize> = None, keepdim: bool = False; dtype: Option<DType> = None) -> Tensor {
            in_dtype(input, dtype, |input| input.prod(dim, keepdim))?
        }
        /// Sums away what broadcasting from `size` would add.
        [METHOD] fn sum_to_size(input: Tensor, size: Spread) -> Tensor { input.sum_to_size(&size.0.sizes()?)? }
        /// The greatest value over some dimensions, or all.
        [OPERATOR] fn amax(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor { input.amax(axes(&dim), keepdim)? }
        /// The least value over some dimensions, or all.
        [OPERATOR] fn amin(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor { input.amin(axes(&dim), keepdim)? }
        /// The greatest of all elements, the values and indices along a dimension, or `maximum` with another tensor.
        [OPERATOR] fn max(input: Tensor, dim: Option<Either<Tensor, isize>> = None, keepdim: bool = False; other: Option<Tensor> = None) -> Either<Tensor, Pair> {
            extreme(Combine::Max, &input, dim, other, keepdim)?
        }
        /// The least of all elements, the values and indices along a dimension, or `minimum` with another tensor.
        [OPERATOR] fn min(input: Tensor, dim: Option<Either<Tensor, isize>> = None, keepdim: bool = False; other: Option<Tensor> = None) -> Either<Tensor, Pair> {
            extreme(Combine::Min, &input, dim, other, keepdim)?
        }
        /// The index of the first greatest value along a dimension, or among all elements.
        [OPERATOR] fn argmax(input: Tensor, dim: Option<isize> = None, keepdim: bool = False) -> Tensor { input.arg_extreme(Combine::Max, dim, keepdim)? }
        /// The index of the first least value along a dimension, or among all elements.
        [OPERATOR] fn argmin(input: Tensor, dim: Option<isize> = None, keepdim: bool = False) -> Tensor { input.arg_extreme(Combine::Min, dim, keepdim)? }
        /// Whether some element is not zero.
        [OPERATOR] fn any(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor { truth(&input, &dim, keepdim, Tensor::any)? }
        /// Whether no element is zero.
        [OPERATOR] fn all(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor { truth(&input, &dim, keepdim, Tensor::all)? }
        /// Whether both tensors have the same shape and values.
        [FUNCTION | METHOD] fn equal(input: Tensor, other: Tensor) -> bool { input.equal(&other)? }
        /// `log(sum(exp(input)))` without overflow.
        [OPERATOR] fn logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor { input.logsumexp(&dim, keepdim)? }
        /// The norm of the elements over some dimensions, or all.
        [KERNEL] fn vector_norm(input: Tensor, ord: f64 = 2, dim: Axes = None, keepdim: bool = False) -> Tensor { input.vector_norm(ord, axes(&dim), keepdim)? }
        /// The running sum along a dimension: without each element itself if `exclusive`, and from the end if `reverse`.
        [OPERATOR] fn cumsum(input: Tensor, dim: isize; dtype: Option<DType> = None, exclusive: bool = False, reverse: bool = False) -> Tensor {
            in_dtype(input, dtype, |input| input.cumsum_with(dim, exclusive, reverse))?
        }
        /// The running product along a dimension.
        [OPERATOR] fn cumprod(input: Tensor, dim: isize; dtype: Option<DType> = None) -> Tensor { in_dtype(input, dtype, |input| input.cumprod(dim))? }
        /// The running `logsumexp` along a dimension.
        [OPERATOR] fn logcumsumexp(input: Tensor, dim: isize) -> Tensor { input.logcumsumexp(dim)? }
        /// The running maximum along a dimension, and its indices.
        [OPERATOR] fn cummax(input: Tensor, dim: isize) -> Pair { Pair("cummax", input.running_extreme(Combine::Max, dim)?) }
        /// The running minimum along a dimension, and its indices.
        [OPERATOR] fn cummin(input: Tensor, dim: isize) -> Pair { Pair("cummin", input.running_extreme(Combine::Min, dim)?) }
        /// The values in order along a dimension, and their indices. Every sort is stable.
        [OPERATOR] fn sort(input: Tensor, dim: isize = -1, descending: bool = False; stable: Option<bool> = False) -> Pair {
            let _ = stable;
            Pair("sort", input.sort(dim, descending)?)
        }
        /// The indices that sort a dimension. Every sort is stable.
        [OPERATOR] fn argsort(input: Tensor, dim: isize = -1, descending: bool = False; stable: bool = False) -> Tensor {
            let _ = stable;
            input.argsort(dim, descending)?
        }
        /// The `k` largest or smallest values along a dimension, always in order, and their indices.
        [OPERATOR] fn topk(input: Tensor, k: usize, dim: isize = -1, largest: bool = True, sorted: bool = True) -> Pair {
            let _ = sorted;
            Pair("topk", input.topk(k, dim, largest)?)
        }
        /// Positive numbers that add up to 1 along a dimension, in proportion to the exponentials of the input.
        [OPERATOR] fn softmax(input: Tensor, dim: isize, dtype: Option<DType> = None) -> Tensor { in_dtype(input, dtype, |input| input.softmax(dim))? }
        /// The logarithm of `softmax`, without its underflow.
        [OPERATOR] fn log_softmax(input: Tensor, dim: isize, dtype: Option<DType> = None) -> Tensor { in_dtype(input, dtype, |input| input.log_softmax(dim))? }
    }
}
