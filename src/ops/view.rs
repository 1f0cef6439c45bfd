//! Views: tensors that share another's elements.

use smallvec::SmallVec;

use super::strided;
use crate::autograd::{History, record_many, tracks};
use crate::backend::{Array, Memory, check_room};
use crate::base::{DType, Dims, Layout, Result, Shape, bail, ensure, wrap_dim};
use crate::tensor::Tensor;

/// Sizes in which one may be -1, worked out to hold `count` elements.
fn infer_shape(sizes: &[isize], count: usize) -> Result<Dims> {
    let mut shape: Dims = sizes.iter().map(|&size| size.unsigned_abs()).collect();
    let known = shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
    let mut unknown = (0..sizes.len()).filter(|&dim| sizes[dim] < 0);
    match (unknown.next(), unknown.next()) {
        (None, _) if known == count => {}
        (Some(dim), None) if sizes[dim] == -1 && known > 0 && count.is_multiple_of(known) => shape[dim] = count / known,
        _ => bail!(Runtime, "shape '{sizes:?}' is invalid for input of size {count}"),
    }
    Layout::contiguous(&shape).check_size()?;
    Ok(shape)
}

/// Distinct dimensions, counted from the front.
pub(super) fn wrap_dims(dims: &[isize], rank: usize) -> Result<Dims> {
    let mut wrapped = Dims::new();
    for &dim in dims {
        let dim = wrap_dim(dim, rank)?;
        ensure!(!wrapped.contains(&dim), Runtime, "dim {dim} appears multiple times in the list of dims");
        wrapped.push(dim);
    }
    Ok(wrapped)
}

impl Tensor {
    /// More bytes than one view takes, with its history and the object that a binding wraps it in.
    pub const FOOTPRINT: usize = 1024;

    /// A view that keeps the elements' order.
    fn reshaped_view(&self, name: &'static str, layout: Layout) -> Result<Self> {
        self.alias(layout).record_linear(name, self, |grad, shape| grad.reshape_to(shape))
    }

    /// A view of some of the elements. `pick` chooses them from any layout of this tensor's shape.
    pub(super) fn partial_view(&self, name: &'static str, pick: impl Fn(&Layout) -> Layout) -> Result<Self> {
        let out = self.alias(pick(self.layout()));
        if !tracks([self]) {
            return Ok(out);
        }
        let view = pick(&Layout::contiguous(self.shape()));
        out.record_linear(name, self, move |grad, shape| {
            strided::spread(grad, &view, shape.iter().product())?.reshape_to(shape)
        })
    }

    /// A dimension of a tensor that has to have one.
    pub(super) fn real_dim(&self, name: &str, dim: isize) -> Result<usize> {
        ensure!(self.rank() > 0, Index, "{name} cannot be applied to a tensor with no dimensions");
        self.wrap_dim(dim)
    }

    /// A view with another shape, in which one size may be -1. Fails if that would need a copy.
    pub fn view(&self, sizes: &[isize]) -> Result<Self> {
        let Some(layout) = self.layout().reshaped(&infer_shape(sizes, self.numel())?) else {
            let (shape, strides) = (Shape(self.shape()), Shape(&self.layout().strides));
            bail!(
                Runtime,
                "view size {} is not compatible with shape {shape} and strides {strides}: use reshape()",
                Shape(sizes)
            );
        };
        self.reshaped_view("view", layout)
    }

    /// [`Tensor::view`], with a copy where one is needed.
    pub fn reshape(&self, sizes: &[isize]) -> Result<Self> {
        self.reshape_to(&infer_shape(sizes, self.numel())?)
    }

    pub(crate) fn reshape_to(&self, shape: &[usize]) -> Result<Self> {
        debug_assert_eq!(shape.iter().product::<usize>(), self.numel());
        match self.layout().reshaped(shape) {
            Some(layout) => self.reshaped_view("view", layout),
            None => Self::from(self.array().reshape(shape)?)
                .record_linear("unsafe_view", self, |grad, shape| grad.reshape_to(shape)),
        }
    }

    /// Merges the dimensions from `first` to `last`.
    pub fn flatten(&self, first: isize, last: isize) -> Result<Self> {
        let (first, last, shape) = (self.wrap_dim(first)?, self.wrap_dim(last)?, self.shape());
        ensure!(first <= last, Runtime, "flatten: start_dim {first} cannot come after end_dim {last}");
        match shape.len() {
            0 => self.reshape_to(&[1]),
            _ if first == last => Ok(self.clone()),
            _ => self
                .reshape_to(&[&shape[..first], &[shape[first..=last].iter().product()], &shape[last + 1..]].concat()),
        }
    }

    /// Splits one dimension into several, of which one may be -1.
    pub fn unflatten(&self, dim: isize, sizes: &[isize]) -> Result<Self> {
        let (dim, shape) = (self.real_dim("unflatten", dim)?, self.shape());
        ensure!(!sizes.is_empty(), Runtime, "unflatten: sizes must be non-empty");
        let shape = [&shape[..dim], &infer_shape(sizes, shape[dim])?, &shape[dim + 1..]].concat();
        Layout::contiguous(&shape).check_size()?;
        self.reshape_to(&shape)
    }

    /// Removes those of `dims`, or of all dimensions, that have size 1.
    pub fn squeeze(&self, dims: Option<&[isize]>) -> Result<Self> {
        let dims = dims.map(|dims| wrap_dims(dims, self.rank())).transpose()?;
        let stays = |&dim: &usize| self.shape()[dim] != 1 || dims.as_ref().is_some_and(|dims| !dims.contains(&dim));
        self.reshaped_view("squeeze", self.layout().permuted(&(0..self.rank()).filter(stays).collect::<Dims>()))
    }

    /// Inserts a dimension of size 1.
    pub fn unsqueeze(&self, dim: isize) -> Result<Self> {
        let layout = self.layout().with_unit_dim(wrap_dim(dim, self.rank() + 1)?);
        layout.check_size()?;
        self.reshaped_view("unsqueeze", layout)
    }

    /// Reorders the dimensions.
    pub fn permute(&self, dims: &[isize]) -> Result<Self> {
        ensure!(
            dims.len() == self.rank(),
            Runtime,
            "permute: {} does not name the {} dimensions of the input",
            Shape(dims),
            self.rank()
        );
        self.permute_to(wrap_dims(dims, self.rank())?)
    }

    pub(super) fn permute_to(&self, order: Dims) -> Result<Self> {
        self.alias(self.layout().permuted(&order)).record_linear("permute", self, move |grad, _| {
            let mut inverse = order.clone();
            order.iter().enumerate().for_each(|(place, &dim)| inverse[dim] = place);
            grad.permute_to(inverse)
        })
    }

    /// Exchanges two dimensions.
    pub fn transpose(&self, first: isize, second: isize) -> Result<Self> {
        let (a, b) = (self.wrap_dim(first)?, self.wrap_dim(second)?);
        let layout = if a == b { self.layout().clone() } else { self.layout().transposed(a, b) };
        self.alias(layout).record_linear("transpose", self, move |grad, _| grad.transpose(first, second))
    }

    /// Exchanges the last two dimensions.
    pub fn matrix_transpose(&self) -> Result<Self> {
        ensure!(self.rank() >= 2, Runtime, "a matrix transpose needs at least 2 dimensions, not {}", self.rank());
        self.transpose(-2, -1)
    }

    /// Repeats dimensions of size 1, and adds leading ones, with no copy. -1 keeps a size.
    pub fn expand(&self, sizes: &[isize]) -> Result<Self> {
        let kept = |dim: usize| (dim + self.rank()).checked_sub(sizes.len()).map(|dim| self.shape()[dim]);
        let size_of = |(dim, &size): (usize, &isize)| if size == -1 { kept(dim) } else { usize::try_from(size).ok() };
        match sizes.iter().enumerate().map(size_of).collect::<Option<Dims>>() {
            Some(shape) => self.broadcast_to(&shape),
            None => {
                bail!(Runtime, "expand: cannot expand {} to {}: a size is negative", Shape(self.shape()), Shape(sizes))
            }
        }
    }

    /// A view of this tensor broadcast to `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let fits = shape.len() >= self.rank()
            && self.shape().iter().rev().zip(shape.iter().rev()).all(|(&old, &new)| old == new || old == 1);
        ensure!(
            fits,
            Runtime,
            "expand: cannot expand {} to {}: only sizes of 1 can change",
            Shape(self.shape()),
            Shape(shape)
        );
        let mut layout = Layout::new(shape, &self.layout().broadcast_strides(shape), self.layout().offset);
        for ((stride, &size), old) in layout.strides.iter_mut().zip(shape).rev().zip(self.layout().dims().rev()) {
            *stride = if size == 1 { old.1 } else { *stride };
        }
        layout.check_size()?;
        self.alias(layout).record_linear("expand", self, |grad, _| Ok(grad.clone()))
    }

    /// `length` elements along one dimension, from `start`.
    pub fn narrow(&self, dim: isize, start: isize, length: usize) -> Result<Self> {
        ensure!(self.rank() > 0, Runtime, "narrow cannot be applied to a tensor with no dimensions");
        let dim = self.wrap_dim(dim)?;
        let size = self.shape()[dim];
        ensure!(
            start.unsigned_abs() <= size,
            Index,
            "narrow: start {start} is out of range for a dimension of size {size}"
        );
        let start = if start < 0 { size - start.unsigned_abs() } else { start as usize };
        ensure!(
            length <= size - start,
            Runtime,
            "narrow: start ({start}) + length ({length}) exceeds dimension size ({size})"
        );
        self.partial_view("slice", |layout| layout.narrowed(dim, start, length))
    }

    /// One slice along a dimension, without that dimension.
    pub fn select(&self, dim: isize, index: isize) -> Result<Self> {
        let dim = self.real_dim("select", dim)?;
        let index = wrap_index(index, dim, self.shape()[dim])?;
        self.partial_view("select", |layout| layout.narrowed(dim, index, 1).without(dim))
    }

    /// A diagonal of two dimensions, as a new last dimension. A positive offset lies above the main one.
    pub fn diagonal(&self, offset: isize, first: isize, second: isize) -> Result<Self> {
        let (first, second) = (self.wrap_dim(first)?, self.wrap_dim(second)?);
        ensure!(first != second, Runtime, "diagonal: the two dimensions cannot be identical");
        let (skipped_rows, skipped_columns) = (offset.min(0).unsigned_abs(), offset.max(0) as usize);
        let len =
            self.shape()[first].saturating_sub(skipped_rows).min(self.shape()[second].saturating_sub(skipped_columns));
        self.partial_view("diagonal", |layout| {
            let (down, across) = (layout.strides[first], layout.strides[second]);
            let mut diagonal = layout.without(first.max(second)).without(first.min(second));
            diagonal.offset += if len > 0 { skipped_rows * down + skipped_columns * across } else { 0 };
            diagonal.shape.push(len);
            diagonal.strides.push(down + across);
            diagonal
        })
    }

    /// Windows of `size` along one dimension, `step` apart, each as a new last dimension.
    pub fn unfold(&self, dim: isize, size: usize, step: usize) -> Result<Self> {
        let dim = self.wrap_dim(dim)?;
        let len = self.shape().get(dim).copied().unwrap_or(1);
        ensure!(size <= len, Runtime, "unfold: maximum size for tensor at dimension {dim} is {len} but size is {size}");
        ensure!(step > 0, Runtime, "unfold: step is 0 but must be > 0");
        let out = self.partial_view("unfold", |layout| {
            let mut windows = layout.clone();
            windows.shape.push(size);
            windows.strides.push(layout.strides.get(dim).copied().unwrap_or(1));
            if layout.rank() > 0 {
                (windows.shape[dim], windows.strides[dim]) =
                    ((len - size) / step + 1, layout.strides[dim] * step.min(len.max(1)));
            }
            windows
        })?;
        out.layout().check_size().map(|()| out)
    }

    /// Any view of this tensor's buffer. `offset` counts from the start of the buffer.
    pub fn as_strided(&self, shape: &[usize], strides: &[usize], offset: usize) -> Result<Self> {
        ensure!(
            shape.len() == strides.len(),
            Runtime,
            "as_strided: size {} and stride {} differ in length",
            Shape(shape),
            Shape(strides)
        );
        let (view, room) = (Layout::new(shape, strides, offset), self.array().buffer.len / self.dtype().size());
        view.check_size()?;
        let is_sane = strides.iter().chain([&offset]).all(|&step| step < 1 << 56);
        ensure!(
            is_sane && (view.numel() == 0 || view.span().saturating_add(offset) <= room),
            Runtime,
            "as_strided: size {}, stride {} and offset {offset} are out of bounds for a storage of {room} elements",
            Shape(shape),
            Shape(strides)
        );
        let whole = self.layout().clone();
        self.alias(view.clone())
            .record_linear("as_strided", self, move |grad, _| strided::as_strided_grad(grad, &view, &whole))
    }

    /// The same bytes as another dtype, with the last dimension rescaled to fit. No gradient flows through it.
    pub fn view_dtype(&self, dtype: DType) -> Result<Self> {
        let (old, new, mut layout) = (self.dtype().size(), dtype.size(), self.layout().clone());
        if old != new {
            let last = self.rank().saturating_sub(1);
            let is_packed = layout.dims().last().is_some_and(|(size, stride)| stride == 1 || size <= 1);
            let mut figures: SmallVec<[&mut usize; 8]> = layout.strides[..last].iter_mut().collect();
            figures.extend(layout.shape.last_mut().into_iter().chain([&mut layout.offset]));
            let divides = figures.iter().all(|figure| (**figure * old).is_multiple_of(new));
            ensure!(
                is_packed && divides,
                Runtime,
                "cannot view {self:?} as {dtype}: its rows must be contiguous and hold whole elements"
            );
            figures.into_iter().for_each(|figure| *figure = *figure * old / new);
            layout.strides[last] = 1;
        }
        let buffer = self.array().buffer.clone();
        let is_aligned = !matches!(&buffer.memory, Memory::Host(memory) if !memory.as_ptr().addr().is_multiple_of(new));
        ensure!(is_aligned, Runtime, "cannot view {self:?} as {dtype}: its address is not a multiple of {new}");
        self.device().backend()?.allocate(0, dtype)?;
        Ok(Self::from_parts(Array { buffer, layout, dtype }, self.version_handle().clone(), None, History::default()))
    }

    /// The whole buffer as bytes.
    pub fn storage(&self) -> Self {
        let buffer = self.array().buffer.clone();
        Array { layout: Layout::contiguous(&[buffer.len]), buffer, dtype: DType::U8 }.into()
    }

    /// Cuts one dimension into views of these sizes.
    pub fn split(&self, sizes: &[usize], dim: isize) -> Result<Vec<Self>> {
        ensure!(self.rank() > 0, Runtime, "split cannot be applied to a tensor with no dimensions");
        let dim = self.wrap_dim(dim)?;
        check_room("split", sizes.len(), Self::FOOTPRINT)?;
        let (len, total) = (self.shape()[dim], sizes.iter().fold(0usize, |total, &size| total.saturating_add(size)));
        ensure!(
            total == len,
            Runtime,
            "split: the sizes {} must add up to {len}, the size of dimension {dim}",
            Shape(sizes)
        );
        let starts = sizes.iter().scan(0, |next, &size| Some((std::mem::replace(next, *next + size), size)));
        self.pieces(
            "split",
            dim,
            starts.map(|(start, size)| self.layout().narrowed(dim, start, size)),
            Dims::from_slice(sizes),
        )
    }

    /// Every slice along one dimension.
    pub fn unbind(&self, dim: isize) -> Result<Vec<Self>> {
        let dim = self.real_dim("unbind", dim)?;
        let len = self.shape()[dim];
        check_room("unbind", len, Self::FOOTPRINT)?;
        self.pieces(
            "unbind",
            dim,
            (0..len).map(|at| self.layout().narrowed(dim, at, 1).without(dim)),
            Dims::from_elem(1, len),
        )
    }

    /// Views that share one node, so that their gradients are joined in one pass.
    fn pieces(
        &self,
        name: &'static str,
        dim: usize,
        layouts: impl Iterator<Item = Layout>,
        sizes: Dims,
    ) -> Result<Vec<Self>> {
        let pieces: Vec<Self> = layouts.map(|layout| self.alias(layout)).collect();
        record_many(name, [self], &pieces.iter().collect::<SmallVec<[_; 4]>>(), [None; 0], move |step| {
            let model = step.grads.iter().flatten().next().expect("a node runs only when it has a gradient");
            let part = |(grad, &size): (&Option<Self>, &usize)| {
                let mut shape = Dims::from_slice(step.shape(0));
                shape[dim] = size;
                grad.as_ref().map_or_else(|| model.zeros_as(&shape), |grad| grad.reshape_to(&shape))
            };
            let parts: Vec<Self> = step.grads.iter().zip(&sizes).map(part).collect::<Result<_>>()?;
            Ok([Self::cat(&parts.iter().collect::<Vec<_>>(), dim as isize)?])
        })?;
        Ok(pieces)
    }
}

/// An index counted from the front.
pub(super) fn wrap_index(index: isize, dim: usize, size: usize) -> Result<usize> {
    let wrapped = if index < 0 { index + size as isize } else { index } as usize;
    ensure!(wrapped < size, Index, "index {index} is out of bounds for dimension {dim} with size {size}");
    Ok(wrapped)
}
