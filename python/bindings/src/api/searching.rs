//! Finding values by their rank, looking them up, counting them and telling them apart.

use rushlight::backend::Rank;
use rushlight::{DType, Shape, Tensor};

use crate::argument::{Either, Operand};
use crate::error::{Fallible, fail, require};
use crate::output::Pair;
use crate::registry::{FUNCTION, Function, OPERATOR, OUT, SAME_DTYPE, define};

fn middle(
    name: &'static str,
    rank: Rank,
    input: &Tensor,
    dim: Option<isize>,
    keepdim: bool,
) -> Fallible<Either<Tensor, Pair>> {
    Ok(match dim {
        Some(dim) => Either::Second(Pair(name, input.of_rank(rank, dim, keepdim)?)),
        None if keepdim => fail!(Type, "{name}: keepdim was given without dim"),
        None => Either::First(input.of_rank_among_all(rank)?),
    })
}

fn distinct(
    input: &Tensor,
    dim: Option<isize>,
    sorted: bool,
    inverse: bool,
    counts: bool,
) -> Fallible<Either<Tensor, Vec<Tensor>>> {
    let runs = input.distinct(dim, sorted)?;
    if !(inverse || counts) {
        return Ok(Either::First(runs.values()?));
    }
    let results = [Some(runs.values()), inverse.then(|| runs.inverse()), counts.then(|| runs.counts())];
    Ok(Either::Second(results.into_iter().flatten().collect::<rushlight::Result<_>>()?))
}

pub fn declare(list: &mut Vec<Function>) {
    define! { list;
        /// The `k`th smallest values along a dimension, counting from 1, and their indices.
        [OPERATOR | SAME_DTYPE] fn kthvalue(input: Tensor, k: usize, dim: isize = -1, keepdim: bool = False) -> Pair {
            require!(k > 0, Runtime, "kthvalue: k counts from 1, found 0");
            Pair("kthvalue", input.of_rank(Rank::Nth(k - 1), dim, keepdim)?)
        }
        /// The middle value, or the lower of the two. With `dim`: those along it, and their indices.
        [OPERATOR | SAME_DTYPE] fn median(input: Tensor, dim: Option<isize> = None, keepdim: bool = False) -> Either<Tensor, Pair> {
            middle("median", Rank::Median, &input, dim, keepdim)?
        }
        /// `median` of the values that are not NaN.
        [OPERATOR | SAME_DTYPE] fn nanmedian(input: Tensor, dim: Option<isize> = None, keepdim: bool = False) -> Either<Tensor, Pair> {
            middle("nanmedian", Rank::MedianOfNumbers, &input, dim, keepdim)?
        }
        /// Where each value would go in the sorted last dimension: before its equals, or after them if `right`.
        [FUNCTION | OUT] fn searchsorted(
            sorted_sequence: Tensor, input: Operand; out_int32: bool = False, right: bool = False, side: Option<String> = None, sorter: Option<Tensor> = None
        ) -> Tensor {
            let right = match (side.as_deref(), right) {
                (None, _) | (Some("left"), false) => right,
                (Some("right"), _) => true,
                (Some(side), _) => fail!(Runtime, "searchsorted: side must be 'left' or 'right' and agree with `right`, found '{side}'"),
            };
            let mut sorted = sorted_sequence;
            if let Some(sorter) = sorter {
                require!(sorter.shape() == sorted.shape(), Runtime, "searchsorted: sorter needs shape {}, found {}", Shape(sorted.shape()), Shape(sorter.shape()));
                sorted = sorted.gather(-1, &sorter)?;
            }
            sorted.search_sorted(input.arg(), right)?.to_dtype(if out_int32 { DType::I32 } else { DType::I64 })?
        }
        /// How often each non-negative integer occurs in a vector, or the sum of its `weights`.
        [OPERATOR] fn bincount(input: Tensor, weights: Option<Tensor> = None, minlength: usize = 0) -> Tensor { input.bincount(weights.as_ref(), minlength)? }
        /// The different elements, or slices along `dim`, always sorted. If asked: the place among them of each item, and how often each occurs.
        [OPERATOR] fn unique(
            input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: Option<isize> = None
        ) -> Either<Tensor, Vec<Tensor>> {
            let _ = sorted;
            distinct(&input, dim, true, return_inverse, return_counts)?
        }
        /// `unique` that merges only neighbours, and keeps their order.
        [OPERATOR] fn unique_consecutive(input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Option<isize> = None) -> Either<Tensor, Vec<Tensor>> {
            distinct(&input, dim, false, return_inverse, return_counts)?
        }
    }
}
