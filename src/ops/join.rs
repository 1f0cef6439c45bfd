//! Operations that copy elements into a new arrangement.

use super::promotion::same_device;
use crate::backend::Array;
use crate::base::{Dims, Layout, Result, Scalar, Shape, bail, ensure, wrap_dim};
use crate::tensor::Tensor;

impl Tensor {
    /// Joins tensors along an existing dimension, in their common dtype. One of shape `(0)` fits anywhere.
    pub fn cat(tensors: &[&Self], dim: isize) -> Result<Self> {
        let Some(&first) = tensors.first() else { bail!(Value, "cat: expected a non-empty list of tensors") };
        same_device("cat", tensors.iter().copied())?;
        ensure!(
            tensors.iter().all(|tensor| tensor.rank() > 0),
            Runtime,
            "cat: a zero-dimensional tensor cannot be concatenated"
        );
        let dtype = tensors.iter().fold(first.dtype(), |dtype, tensor| dtype.promote(tensor.dtype()));
        let counts = |tensor: &&&Self| tensor.shape() != [0];
        let model = tensors.iter().find(counts);
        let dim = model.map_or(Ok(0), |model| model.wrap_dim(dim))?;
        let model = *model.unwrap_or(&first);
        for tensor in tensors.iter().filter(counts) {
            let fits = tensor.rank() == model.rank()
                && (0..model.rank()).all(|other| other == dim || tensor.shape()[other] == model.shape()[other]);
            let (a, b) = (Shape(model.shape()), Shape(tensor.shape()));
            ensure!(fits, Runtime, "cat: sizes of tensors must match except in dimension {dim}, but found {a} and {b}");
        }
        let sizes: Dims = tensors.iter().map(|tensor| if counts(&tensor) { tensor.shape()[dim] } else { 0 }).collect();
        let mut shape = Dims::from_slice(model.shape());
        shape[dim] = sizes.iter().fold(0, |total, &size| total.saturating_add(size));
        let (out, mut start) = (Array::empty(&shape, dtype, first.device())?, 0);
        for (tensor, &size) in tensors.iter().zip(&sizes) {
            out.narrowed(dim, start..start + size).assign(tensor.array())?;
            start += size;
        }
        Self::from(out).record("cat", tensors.iter().copied(), [None; 0], move |step| {
            let parts = step.grad().split(&sizes, dim as isize)?.into_iter().enumerate();
            let fit = |(input, part): (usize, Self)| {
                step.when(input, || if part.numel() == 0 { part.reshape_to(step.shape(input)) } else { Ok(part) })
            };
            parts.map(fit).collect::<Result<Vec<_>>>()
        })
    }

    /// Joins tensors of one shape along a new dimension.
    pub fn stack(tensors: &[&Self], dim: isize) -> Result<Self> {
        let Some(&first) = tensors.first() else { bail!(Runtime, "stack: expected a non-empty list of tensors") };
        same_device("stack", tensors.iter().copied())?;
        let dim = wrap_dim(dim, first.rank() + 1)?;
        if let Some(other) = tensors.iter().find(|tensor| tensor.shape() != first.shape()) {
            bail!(
                Runtime,
                "stack expects each tensor to be equal size, but found {} and {}",
                Shape(first.shape()),
                Shape(other.shape())
            );
        }
        let dtype = tensors.iter().fold(first.dtype(), |dtype, tensor| dtype.promote(tensor.dtype()));
        let mut shape = Dims::from_slice(first.shape());
        shape.insert(dim, tensors.len());
        let out = Array::empty(&shape, dtype, first.device())?;
        let mut slice = out.with_layout(out.layout.without(dim));
        for tensor in tensors {
            slice.assign(tensor.array())?;
            slice.layout.offset += out.strides()[dim];
        }
        Self::from(out)
            .record("stack", tensors.iter().copied(), [None; 0], move |step| step.grad().unbind(dim as isize))
    }

    /// Tiles the tensor. Extra counts add leading dimensions.
    pub fn repeat(&self, counts: &[usize]) -> Result<Self> {
        let Some(added) = counts.len().checked_sub(self.rank()) else {
            bail!(
                Runtime,
                "repeat: {} has fewer entries than the {} dimensions of the input",
                Shape(counts),
                self.rank()
            );
        };
        let pairs = || counts.iter().copied().zip(std::iter::repeat_n(1, added).chain(self.shape().iter().copied()));
        let shape: Dims = pairs().map(|(count, size)| count.saturating_mul(size)).collect();
        Layout::contiguous(&shape).check_size()?;
        // Each dimension becomes two. Leaving out those of size 1 keeps the rank within its limit.
        let (own, grown): (Dims, Dims) =
            pairs().flat_map(|(count, size)| [(1, count), (size, size)]).filter(|&(_, grown)| grown != 1).unzip();
        let tiled = self.reshape_to(&own)?.broadcast_to(&grown)?;
        let out = Array { layout: Layout::contiguous(&shape), ..tiled.array().copy_as(self.dtype())? };
        Self::from(out).record_linear("repeat", &tiled, |grad, shape| grad.reshape_to(shape))
    }

    /// Each dimension that is padded, with its amounts before and after.
    pub(super) fn padded_dims(&self, amounts: &[isize]) -> Result<impl Iterator<Item = (usize, [isize; 2])>> {
        let (rank, (pairs, odd)) = (self.rank(), amounts.as_chunks());
        let fits = odd.is_empty() && pairs.len() <= rank;
        ensure!(fits, Runtime, "pad: {} must hold a pair for each of at most {rank} dimensions", Shape(amounts));
        Ok((0..rank).rev().zip(pairs.iter().copied()))
    }

    /// Pads with `value`. The amounts come in pairs, before and after, from the last dimension. Negative ones crop.
    pub fn constant_pad(&self, amounts: &[isize], value: Scalar) -> Result<Self> {
        let (mut kept, mut shape, mut starts) =
            (self.layout().clone(), Dims::from_slice(self.shape()), Dims::from_elem(0, self.rank()));
        for (dim, [before, after]) in self.padded_dims(amounts)? {
            let cropped = (shape[dim] as isize).saturating_add(before.min(0)).saturating_add(after.min(0));
            ensure!(
                cropped >= 0,
                Runtime,
                "pad: {before} and {after} take more than the {} elements of dimension {dim}",
                shape[dim]
            );
            kept = kept.narrowed(dim, before.min(0).unsigned_abs(), cropped as usize);
            starts[dim] = before.max(0) as usize;
            shape[dim] = cropped.saturating_add(before.max(0)).saturating_add(after.max(0)) as usize;
        }
        let out = self.new_full(&shape, value)?;
        let inside = (0..self.rank())
            .fold(out.layout().clone(), |layout, dim| layout.narrowed(dim, starts[dim], kept.shape[dim]));
        out.array().with_layout(inside).assign(&self.array().with_layout(kept))?;
        let opposite: Vec<isize> = amounts.iter().map(|amount| -amount).collect();
        out.record_linear("constant_pad", self, move |grad, _| grad.constant_pad(&opposite, 0.into()))
    }
}
