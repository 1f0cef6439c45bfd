//! Reading and writing by tensors of indices.

use rushlight::backend::Combine;
use rushlight::ops::Merge;
use rushlight::{DType, Index, Scalar, Tensor, broadcast_shapes};

use super::forms::both_forms;
use crate::argument::{Either, Operand};
use crate::error::{Fallible, fail, require};
use crate::registry::{FUNCTION, Function, METHOD, OPERATOR, OUT, SAME_DTYPE, define};

/// What `scatter` writes, and how it merges that.
fn scattering(
    src: Option<Operand>,
    value: Option<Scalar>,
    reduce: Option<String>,
) -> Fallible<(Operand, Option<Combine>)> {
    let source = match (src, value) {
        (Some(source), None) => source,
        (None, Some(value)) => Operand::Scalar(value),
        _ => fail!(Type, "scatter() takes either src or value"),
    };
    let combine = match reduce.as_deref() {
        None => None,
        Some("add") => Some(Combine::Sum),
        Some("multiply") => Some(Combine::Product),
        Some(other) => fail!(Runtime, "the reduce argument must be either add or multiply, not {other}"),
    };
    Ok((source, combine))
}

fn merge_named(name: &str) -> Fallible<Merge> {
    Ok(match name {
        "sum" => Merge::Sum,
        "prod" => Merge::Product,
        "mean" => Merge::Mean,
        "amax" | "max" => Merge::Max,
        "amin" | "min" => Merge::Min,
        _ => fail!(Runtime, "scatter_reduce: reduce must be sum, prod, mean, amax or amin, found '{name}'"),
    })
}

fn scaled(source: Tensor, alpha: Scalar) -> Fallible<Tensor> {
    Ok(if alpha == Scalar::Int(1) { source } else { source.mul(alpha.rounded_to(source.dtype()))? })
}

fn index_put(input: Tensor, indices: Vec<Option<Tensor>>, values: &Tensor, accumulate: bool) -> Fallible<Tensor> {
    let subscript: Vec<_> = indices.into_iter().map(|index| index.map_or((..).into(), Index::Tensor)).collect();
    Ok(input.index_put_(&subscript, values, accumulate).map(|()| input)?)
}

/// The indices of the elements that are not zero, as a vector for each dimension. A scalar counts as a vector.
pub fn nonzero_by_dimension(input: Tensor) -> Fallible<Vec<Tensor>> {
    Ok(if input.rank() == 0 { input.unsqueeze(0)? } else { input }.nonzero()?.unbind(1)?)
}

pub fn declare(list: &mut Vec<Function>) {
    both_forms! { list, form;
        /// Writes `src`, or a number, where `index` points along one dimension.
        [OPERATOR] fn scatter(input: Tensor, dim: isize, index: Tensor, src: Option<Operand> = None; value: Option<Scalar> = None, reduce: Option<String> = None) {
            let (source, combine) = scattering(src, value, reduce)?;
            form.either(&input, || input.scatter(dim, &index, source.arg(), combine), || input.scatter_(dim, &index, source.arg(), combine))?
        }
        /// Adds `src` where `index` points along one dimension.
        [OPERATOR] fn scatter_add(input: Tensor, dim: isize, index: Tensor, src: Tensor) {
            form.either(&input, || input.scatter(dim, &index, &src, Some(Combine::Sum)), || input.scatter_(dim, &index, &src, Some(Combine::Sum)))?
        }
        /// `scatter` that takes the "sum", "prod", "mean", "amax" or "amin" of the values sent to each place, and of the input's own if `include_self`.
        [OPERATOR] fn scatter_reduce(input: Tensor, dim: isize, index: Tensor, src: Tensor, reduce: String; include_self: bool = True) {
            let merge = merge_named(&reduce)?;
            form.finish(&input, form.kept(&input)?.scatter_reduce(dim, &index, &src, merge, include_self)?)?
        }
        /// Adds `alpha` times each slice of `source` along one dimension to the slice that `index` names.
        [OPERATOR] fn index_add(input: Tensor, dim: isize, index: Tensor, source: Tensor; alpha: Scalar = 1) {
            let source = scaled(source, alpha)?;
            form.either(&input, || input.index_add(dim, &index, &source), || input.index_add_(dim, &index, &source))?
        }
        /// `input[indices] = values`, or adds them with `accumulate`.
        [OPERATOR] fn index_put(input: Tensor, indices: Vec<Option<Tensor>>, values: Tensor, accumulate: bool = False) {
            index_put(if form.in_place { input } else { input.copy()? }, indices, &values, accumulate)?
        }
    }
    define! { list;
        /// The elements that `index` points to along one dimension.
        [OPERATOR | SAME_DTYPE] fn gather(input: Tensor, dim: isize, index: Tensor; sparse_grad: bool = False) -> Tensor {
            require!(!sparse_grad, NotImplemented, "gather: there are no sparse tensors, so sparse_grad must be False");
            input.gather(dim, &index)?
        }
        /// The slices along one dimension that `index` names.
        [OPERATOR | SAME_DTYPE] fn index_select(input: Tensor, dim: isize, index: Tensor) -> Tensor { input.index_select(dim, &index)? }
        /// The elements where the mask is set, as a vector.
        [OPERATOR | SAME_DTYPE] fn masked_select(input: Tensor, mask: Tensor) -> Tensor {
            require!(mask.dtype() == DType::Bool, Runtime, "masked_select: expected a bool mask, not {}", mask.dtype());
            let shape = broadcast_shapes("masked_select", input.shape(), mask.shape())?;
            input.broadcast_to(&shape)?.get(&[Index::Tensor(mask.broadcast_to(&shape)?)])?
        }
        /// The indices of the elements that are not zero: a row for each, or a vector for each dimension.
        [FUNCTION | METHOD | OUT] fn nonzero(input: Tensor; as_tuple: bool = False) -> Either<Tensor, Vec<Tensor>> {
            match as_tuple {
                false => Either::First(input.nonzero()?),
                true => Either::Second(nonzero_by_dimension(input)?),
            }
        }
    }
}
