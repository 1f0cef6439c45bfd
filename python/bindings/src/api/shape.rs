//! Views, and copies in a new arrangement.

use rushlight::backend::check_room;
use rushlight::{DType, Tensor};

use crate::argument::{Either, Ints, Spread, each};
use crate::error::{Fallible, require};
use crate::output::Same;
use crate::registry::{FUNCTION, Function, METHOD, OPERATOR, OUT, QUICK, VIEW, define};

/// Pieces of `size` along a dimension, the last of which may be shorter.
fn split_evenly(input: &Tensor, size: usize, dim: isize) -> Fallible<Vec<Tensor>> {
    require!(input.rank() > 0, Runtime, "split cannot be applied to a tensor with no dimensions");
    let len = input.shape()[input.wrap_dim(dim)?];
    require!(size > 0 || len == 0, Runtime, "split_size can only be 0 if the dimension's size is 0, but it is {len}");
    let count = len.div_ceil(size.max(1)).max(1);
    check_room("split", count, Tensor::FOOTPRINT)?;
    Ok(input.split(&(0..count).map(|index| size.min(len - index * size)).collect::<rushlight::Dims>(), dim)?)
}

fn split(input: &Tensor, sizes: Either<Vec<usize>, usize>, dim: isize) -> Fallible<Vec<Tensor>> {
    match sizes {
        Either::First(sizes) => Ok(input.split(&sizes, dim)?),
        Either::Second(size) => split_evenly(input, size, dim),
    }
}

fn sizes_of(tensor: &Tensor) -> Ints {
    Ints(tensor.shape().iter().map(|&size| size as isize).collect())
}

pub fn declare(list: &mut Vec<Function>) {
    define! { list;
        /// The same elements under another shape, in which one size may be -1, or the same bytes as another dtype.
        [METHOD | QUICK] fn view(input: Tensor, size: Option<Either<Spread, DType>> = None; dtype: Option<DType> = None) -> Tensor {
            match (size, dtype) {
                (Some(Either::First(size)), None) => input.view(&size.0)?,
                (Some(Either::Second(dtype)), None) | (None, Some(dtype)) => input.view_dtype(dtype)?,
                _ => crate::error::fail!(Type, "view() takes either sizes or a dtype"),
            }
        }
        /// `view`, with a copy where one is needed.
        [VIEW] fn reshape(input: Tensor, shape: Spread) -> Tensor { input.reshape(&shape.0)? }
        /// `view` with the shape of `other`.
        [METHOD | QUICK] fn view_as(input: Tensor, other: Tensor) -> Tensor { input.view(&sizes_of(&other))? }
        /// `reshape` to the shape of `other`.
        [METHOD | QUICK] fn reshape_as(input: Tensor, other: Tensor) -> Tensor { input.reshape(&sizes_of(&other))? }
        /// `expand` to the shape of `other`.
        [METHOD | QUICK] fn expand_as(input: Tensor, other: Tensor) -> Tensor { input.broadcast_to(other.shape())? }
        /// Merges the dimensions from `start_dim` to `end_dim`.
        [VIEW] fn flatten(input: Tensor, start_dim: isize = 0, end_dim: isize = -1) -> Tensor { input.flatten(start_dim, end_dim)? }
        /// Splits one dimension into several.
        [VIEW] fn unflatten(input: Tensor, dim: isize, sizes: Ints) -> Tensor { input.unflatten(dim, &sizes)? }
        /// Removes the given dimensions, or all, that have size 1.
        [VIEW] fn squeeze(input: Tensor, dim: Option<Spread> = None) -> Tensor { input.squeeze(dim.as_ref().map(|dims| &dims.0[..]))? }
        /// Inserts a dimension of size 1.
        [VIEW] fn unsqueeze(input: Tensor, dim: isize) -> Tensor { input.unsqueeze(dim)? }
        /// Reorders the dimensions.
        [VIEW] fn permute(input: Tensor, dims: Spread) -> Tensor { input.permute(&dims.0)? }
        /// Exchanges two dimensions.
        [VIEW] fn transpose(input: Tensor, dim0: isize, dim1: isize) -> Tensor { input.transpose(dim0, dim1)? }
        /// The transpose of a matrix. Vectors and scalars stay as they are.
        [VIEW] fn t(input: Tensor) -> Tensor {
            require!(input.rank() <= 2, Runtime, "t() expects a tensor with <= 2 dimensions, but self is {}D", input.rank());
            input.transpose(0, -1)?
        }
        /// Repeats dimensions of size 1, and adds leading ones, with no copy. -1 keeps a size.
        [METHOD | QUICK] fn expand(input: Tensor, size: Spread) -> Tensor { input.expand(&size.0)? }
        /// `length` elements along one dimension, from `start`.
        [VIEW] fn narrow(input: Tensor, dim: isize, start: isize, length: usize) -> Tensor { input.narrow(dim, start, length)? }
        /// One slice along a dimension, without that dimension.
        [VIEW] fn select(input: Tensor, dim: isize, index: isize) -> Tensor { input.select(dim, index)? }
        /// A diagonal of two dimensions, as a new last dimension.
        [VIEW] fn diagonal(input: Tensor, offset: isize = 0, dim1: isize = 0, dim2: isize = 1) -> Tensor { input.diagonal(offset, dim1, dim2)? }
        /// Windows of `size` along one dimension, `step` apart, each as a new last dimension.
        [METHOD | QUICK] fn unfold(input: Tensor, dimension: isize, size: usize, step: usize) -> Tensor { input.unfold(dimension, size, step)? }
        /// Any view of the input's storage.
        [VIEW] fn as_strided(input: Tensor, size: Ints, stride: Ints, storage_offset: Option<usize> = None) -> Tensor {
            input.as_strided(&size.sizes()?, &stride.sizes()?, storage_offset.unwrap_or(input.layout().offset))?
        }
        /// Cuts one dimension into views of one size, or of each of several.
        [METHOD | QUICK] fn split(input: Tensor, split_size: Either<Vec<usize>, usize>, dim: isize = 0) -> Vec<Tensor> { split(&input, split_size, dim)? }
        /// Cuts one dimension into views of one size, or of each of several.
        [FUNCTION | QUICK] fn split(tensor: Tensor, split_size_or_sections: Either<Vec<usize>, usize>, dim: isize = 0) -> Vec<Tensor> {
            split(&tensor, split_size_or_sections, dim)?
        }
        /// Cuts one dimension into views of these sizes.
        [VIEW] fn split_with_sizes(input: Tensor, split_sizes: Vec<usize>, dim: isize = 0) -> Vec<Tensor> { input.split(&split_sizes, dim)? }
        /// Cuts one dimension into at most `chunks` views, all but the last of one size.
        [VIEW] fn chunk(input: Tensor, chunks: usize, dim: isize = 0) -> Vec<Tensor> {
            require!(input.rank() > 0 && chunks > 0, Runtime, "chunk needs at least one dimension and one chunk, not {} and {chunks}", input.rank());
            match input.shape()[input.wrap_dim(dim)?] {
                0 => check_room("chunk", chunks, Tensor::FOOTPRINT).and_then(|()| input.split(&vec![0; chunks], dim))?,
                len => split_evenly(&input, len.div_ceil(chunks), dim)?,
            }
        }
        /// Every slice along one dimension.
        [VIEW] fn unbind(input: Tensor, dim: isize = 0) -> Vec<Tensor> { input.unbind(dim)? }
        /// Joins tensors along an existing dimension.
        [FUNCTION | OUT] fn cat(tensors: Vec<Tensor>, dim: isize = 0) -> Tensor { Tensor::cat(&each(&tensors), dim)? }
        /// Joins tensors of one shape along a new dimension.
        [FUNCTION | OUT] fn stack(tensors: Vec<Tensor>, dim: isize = 0) -> Tensor { Tensor::stack(&each(&tensors), dim)? }
        /// A copy in reverse order along each of `dims`.
        [FUNCTION | METHOD] fn flip(input: Tensor, dims: Spread) -> Tensor { input.flip(&dims.0)? }
        /// A copy shifted cyclically along `dims`, or as one long vector if there are none.
        [OPERATOR] fn roll(input: Tensor, shifts: Ints, dims: Option<Ints> = None) -> Tensor { input.roll(&shifts, &dims.unwrap_or_default())? }
        /// Tiles the tensor so many times along each dimension.
        [METHOD] fn repeat(input: Tensor, repeats: Spread) -> Tensor { input.repeat(&repeats.0.sizes()?)? }
        /// Zeroes what lies above a diagonal of the last two dimensions.
        [OPERATOR] fn tril(input: Tensor, diagonal: i64 = 0) -> Tensor { input.triangle(false, diagonal)? }
        /// Zeroes what lies below a diagonal of the last two dimensions.
        [OPERATOR] fn triu(input: Tensor, diagonal: i64 = 0) -> Tensor { input.triangle(true, diagonal)? }
        /// Zeroes what lies above a diagonal of the last two dimensions.
        [METHOD] fn tril_(input: Tensor, diagonal: i64 = 0) -> Same { input.copy_(&input.triangle(false, diagonal)?)?.into() }
        /// Zeroes what lies below a diagonal of the last two dimensions.
        [METHOD] fn triu_(input: Tensor, diagonal: i64 = 0) -> Same { input.copy_(&input.triangle(true, diagonal)?)?.into() }
    }
}
