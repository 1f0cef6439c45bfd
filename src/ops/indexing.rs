//! Subscripts, as in `x[0, 1:, mask]`, for reading and for writing.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use smallvec::SmallVec;

use super::promotion::{Arg, args, common_shape};
use super::view::wrap_index;
use crate::backend::Combine;
use crate::base::{DType, Device, Dims, Error, ErrorKind, Layout, Result, Shape, bail, ensure};
use crate::pointwise::formula;
use crate::tensor::Tensor;

/// One part of a subscript.
#[derive(Clone)]
pub enum Index {
    /// One slice, without its dimension.
    At(isize),
    /// A range as in Python: its ends may count from the back, and are held inside the dimension.
    #[allow(missing_docs)]
    Range { start: isize, end: isize, step: isize },
    /// A new dimension of size 1.
    NewAxis,
    /// As many whole dimensions as the other parts leave.
    Ellipsis,
    /// Integer indices for one dimension, or a `bool` mask over several.
    Tensor(Tensor),
}

macro_rules! index_from {
    ($($type:ty, |$value:pat_param| $index:expr;)*) => {$(
        impl From<$type> for Index {
            fn from($value: $type) -> Self {
                $index
            }
        }
    )*};
}

index_from! {
    isize, |at| Self::At(at);
    Range<isize>, |range| Self::Range { start: range.start, end: range.end, step: 1 };
    RangeFrom<isize>, |range| (range.start..isize::MAX).into();
    RangeTo<isize>, |range| (0..range.end).into();
    RangeFull, |_| (0..isize::MAX).into();
    &Tensor, |tensor| Self::Tensor(tensor.clone());
}

/// The lowest place that a range takes from `size`, and how many it takes.
fn covered(start: isize, end: isize, step: isize, size: usize) -> (usize, usize) {
    // Going backward, the places move up by one, so that "before the first" is 0.
    let shift = isize::from(step < 0);
    let [start, end] = [start, end]
        .map(|at| if at < 0 { at + size as isize } else { at }.saturating_add(shift).clamp(0, size as isize) as usize);
    let (distance, step) =
        (if step < 0 { start.saturating_sub(end) } else { end.saturating_sub(start) }, step.unsigned_abs());
    let count = distance.div_ceil(step);
    (if shift == 1 && count > 0 { start - 1 - (count - 1) * step } else { start }, count)
}

/// What a subscript does to a layout, one dimension at a time.
enum Cut {
    Select(usize, usize),
    Slice { dim: usize, start: usize, len: usize, step: usize },
    Insert(usize),
}

/// Tensors of indices, each with the dimension that it starts at.
type Lookups = SmallVec<[(usize, Tensor); 2]>;

fn is_mask(tensor: &Tensor) -> bool {
    matches!(tensor.dtype(), DType::Bool | DType::U8)
}

impl Tensor {
    /// The view that the numbers and ranges of a subscript give, and the tensors that remain to be looked up in it.
    ///
    /// Strides are never negative, so the view runs forward, and comes with the dimensions that are to be reversed.
    fn cut(&self, subscript: &[Index]) -> Result<(Self, Lookups, Vec<isize>)> {
        let width = |index: &Index| match index {
            Index::NewAxis | Index::Ellipsis => 0,
            Index::Tensor(mask) if is_mask(mask) => mask.rank(),
            _ => 1,
        };
        let Some(mut spare) = self.rank().checked_sub(subscript.iter().map(width).sum()) else {
            bail!(Index, "too many indices for tensor of dimension {}", self.rank());
        };
        let (mut cuts, mut lookups): (SmallVec<[Cut; 4]>, Lookups) = Default::default();
        let (mut source, mut dim, mut reversed) = (0, 0, Vec::new());
        for index in subscript {
            let size = self.shape().get(source).copied().unwrap_or(1);
            let mut made = 1;
            match index {
                &Index::At(at) => {
                    cuts.push(Cut::Select(dim, wrap_index(at, source, size)?));
                    made = 0;
                }
                Index::Tensor(at) if at.rank() == 0 && !is_mask(at) && !at.dtype().is_float() => {
                    cuts.push(Cut::Select(dim, wrap_index(at.item()?.to::<i64>() as isize, source, size)?));
                    made = 0;
                }
                &Index::Range { start, end, step } => {
                    ensure!(step != 0, Value, "slice step cannot be zero");
                    reversed.extend((step < 0).then_some(dim as isize));
                    let (start, len) = covered(start, end, step, size);
                    cuts.push(Cut::Slice { dim, start, len, step: step.unsigned_abs().min(size.max(1)) });
                }
                Index::NewAxis => cuts.push(Cut::Insert(dim)),
                Index::Ellipsis => {
                    made = std::mem::take(&mut spare);
                    source += made;
                }
                Index::Tensor(flag) if is_mask(flag) && flag.rank() == 0 => {
                    cuts.push(Cut::Insert(dim));
                    lookups.push((dim, flag.reshape_to(&[1])?));
                }
                Index::Tensor(tensor) => {
                    lookups.push((dim, tensor.clone()));
                    made = width(index);
                }
            }
            (source, dim) = (source + width(index), dim + made);
        }
        ensure!(
            dim + self.rank() - source <= crate::MAX_RANK,
            Index,
            "too many indices: a tensor has at most {} dimensions",
            crate::MAX_RANK
        );
        if cuts.is_empty() && !lookups.is_empty() {
            return Ok((self.clone(), lookups, reversed));
        }
        let name = if matches!(cuts.last(), Some(Cut::Select(..))) { "select" } else { "slice" };
        let view = self.partial_view(name, |layout| {
            cuts.iter().fold(layout.clone(), |layout, cut| match *cut {
                Cut::Select(dim, at) => layout.narrowed(dim, at, 1).without(dim),
                Cut::Insert(dim) => layout.with_unit_dim(dim),
                Cut::Slice { dim, start, len, step } => {
                    let mut sliced = layout.narrowed(dim, start, len);
                    sliced.strides[dim] *= step;
                    sliced
                }
            })
        })?;
        Ok((view, lookups, reversed))
    }

    /// The elements that a subscript names: a view, unless it holds tensors or negative steps.
    ///
    /// ```
    /// let x = rushlight::Tensor::from_slice(&[1, 2, 3, 4, 5, 6], &[2, 3])?;
    /// assert_eq!(x.get(&[(-1).into(), (1..).into()])?.to_vec::<i32>()?, [5, 6]);
    /// # Ok::<(), rushlight::Error>(())
    /// ```
    pub fn get(&self, subscript: &[Index]) -> Result<Self> {
        let (view, lookups, reversed) = self.cut(subscript)?;
        let view = if reversed.is_empty() { view } else { view.flip(&reversed)? };
        if lookups.is_empty() {
            return Ok(view);
        }
        let lookup = Lookup::new(&view, lookups)?;
        let found = lookup.table.reshape_to(&lookup.merged_shape)?.index_select(lookup.dim as isize, &lookup.places);
        found.map_err(|error| lookup.explain(error))?.reshape_to(&lookup.result_shape)
    }

    /// Writes a number, or a tensor that broadcasts, to the elements that a subscript names.
    pub fn set<'a>(&self, subscript: &[Index], value: impl Into<Arg<'a>>) -> Result<()> {
        let (view, lookups, reversed) = self.cut(subscript)?;
        view.write_reversed(&reversed, |view| match value.into() {
            Arg::Tensor(value) if lookups.is_empty() => view.copy_(&without_leading_ones(value, view.rank())?),
            value if lookups.is_empty() => view.fill_(value),
            value => view.put(lookups, value, false),
        })
    }

    /// Lets `write` change this tensor as if `dims` ran backward.
    fn write_reversed(&self, dims: &[isize], write: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if dims.is_empty() {
            return write(self);
        }
        let reversed = self.flip(dims)?;
        write(&reversed)?;
        self.copy_(&reversed.flip(dims)?)
    }

    /// Writes or adds `values` where tensors of indices for the leading dimensions point.
    pub fn index_put_(&self, indices: &[Index], values: &Self, accumulate: bool) -> Result<()> {
        // A single index is a lookup here, not a selection.
        let as_lookup = |index: &Index| match index {
            Index::Tensor(at) if at.rank() == 0 && !is_mask(at) => at.reshape_to(&[1]).map(Index::Tensor),
            other => Ok(other.clone()),
        };
        let (view, lookups, reversed) = self.cut(&indices.iter().map(as_lookup).collect::<Result<Vec<_>>>()?)?;
        ensure!(!lookups.is_empty(), Index, "index_put: at least one index must be a tensor");
        view.write_reversed(&reversed, |view| view.put(lookups, values.into(), accumulate))
    }

    fn put(&self, lookups: Lookups, value: Arg, accumulate: bool) -> Result<()> {
        let is_single = value.tensor().is_none_or(|value| value.rank() == 0);
        if let ([(dim, mask)], true) = (&lookups[..], is_single && !accumulate)
            && is_mask(mask)
        {
            check_mask(self, *dim, mask)?;
            let shape = [mask.shape(), &vec![1; self.rank() - dim - mask.rank()]].concat();
            return self.masked_fill_(&mask.to(self.device(), DType::Bool)?.reshape_to(&shape)?, value);
        }
        let lookup = Lookup::new(self, lookups)?;
        let values = match value {
            Arg::Scalar(value) => self.new_full(&[], value)?,
            Arg::Tensor(value) if value.numel() == 1 => value.to(self.device(), self.dtype())?,
            Arg::Tensor(value) => value.clone(),
        };
        let (found, expected) = (Shape(values.shape()), Shape(&lookup.result_shape));
        let Ok(values) = without_leading_ones(&values, lookup.result_shape.len())?.broadcast_to(&lookup.result_shape)
        else {
            bail!(
                Runtime,
                "shape mismatch: value tensor of shape {found} cannot be broadcast to indexing result of shape {expected}"
            );
        };
        self.check_writable([&values])?;
        self.check_distinct_elements()?;
        let merged = lookup.table.reshape_to(&lookup.merged_shape)?;
        let places = merged.spread_index("index_put", lookup.dim, &lookup.places)?;
        let written = merged.scatter_checked(
            accumulate.then_some(Combine::Sum),
            lookup.dim,
            &places,
            &values.reshape_to(places.shape())?,
        );
        written.map_err(|error| lookup.explain(error))?;
        if merged.base().is_none() { lookup.table.copy_(&merged.reshape_to(lookup.table.shape())?) } else { Ok(()) }
    }

    /// The row-major positions of the elements that are not zero.
    pub(super) fn true_positions(&self) -> Result<Self> {
        let rows = self.detach().reshape_to(&[self.numel()])?.nonzero()?;
        rows.reshape_to(&rows.shape()[..1])
    }

    /// The indices of the elements that are not zero, one row for each.
    pub fn nonzero(&self) -> Result<Self> {
        let (count, device) = (self.numel(), self.device());
        if count == 0 {
            return Self::empty(&[0, self.rank()], DType::I64, device);
        }
        let mask = self.array().cast(DType::Bool)?.contiguous()?;
        if self.rank() > 0
            && let Some(rows) = device.backend()?.nonzero(&mask)?
        {
            return Ok(rows.into());
        }
        // Set elements go to their rank, counted from 1. The others add nothing to the rank before them.
        let mask = Self::from(mask.reshape(&[count])?);
        let ranks = mask.cumsum(0)?;
        let found = ranks.select(0, -1)?.item()?.to::<i64>() as usize;
        let set = mask.choose(&Self::indices_along(&[count], 0, device)?, 0)?;
        let positions = ranks.zeros_as(&[found + 1])?.index_add(0, &ranks, &set)?.narrow(0, 1, found)?.unsqueeze(1)?;
        if self.rank() == 1 {
            return positions.copy();
        }
        let upload = |values: &[usize]| {
            Self::from_slice(&values.iter().map(|&value| value as i64).collect::<Vec<_>>(), &[values.len()])?
                .to_device(self.device())
        };
        let (steps, sizes) = (upload(&Layout::contiguous(self.shape()).strides)?, upload(self.shape())?);
        let unravel = formula!("nonzero", |position, step, size| (position / step).fmod(size));
        unravel.apply_as(args![&positions, &steps, &sizes], DType::I64, DType::I64)
    }
}

fn without_leading_ones(value: &Tensor, rank: usize) -> Result<Tensor> {
    let extra = value.shape().iter().take(value.rank().saturating_sub(rank)).take_while(|&&size| size == 1).count();
    if extra == 0 { Ok(value.clone()) } else { value.reshape_to(&value.shape()[extra..]) }
}

fn check_mask(tensor: &Tensor, dim: usize, mask: &Tensor) -> Result<()> {
    let (found, whole) = (Shape(mask.shape()), Shape(tensor.shape()));
    let fits = tensor.shape()[dim..].starts_with(mask.shape());
    ensure!(
        fits,
        Index,
        "the shape of the mask {found} does not match the shape of the indexed tensor {whole} at index {dim}"
    );
    Ok(())
}

/// Tensors of indices for several dimensions, as one line of indices into those dimensions merged.
struct Lookup {
    /// The indexed tensor, with the indexed dimensions side by side from `dim`.
    table: Tensor,
    dim: usize,
    merged_shape: Dims,
    places: Tensor,
    result_shape: Dims,
    /// Each tensor of indices, with the dimension and the size that it indexes.
    parts: SmallVec<[(Tensor, usize, usize); 2]>,
}

impl Lookup {
    fn new(tensor: &Tensor, lookups: Lookups) -> Result<Self> {
        let (mut parts, mut dims) = (SmallVec::<[_; 2]>::new(), Dims::new());
        for (dim, index) in lookups {
            let dtype = index.dtype();
            let is_index = is_mask(&index) || matches!(dtype, DType::I64 | DType::I32);
            ensure!(is_index, Index, "tensors used as indices must be long, int, byte or bool tensors, not {dtype}");
            let is_near = [Device::Cpu, tensor.device()].contains(&index.device());
            ensure!(
                is_near,
                Runtime,
                "indices should be either on cpu or on the same device as the indexed tensor ({})",
                tensor.device()
            );
            if is_mask(&index) {
                check_mask(tensor, dim, &index)?;
                dims.extend(dim..dim + index.rank());
                parts.push((index.true_positions()?.to_device(tensor.device())?, dim, index.numel()));
            } else {
                dims.push(dim);
                parts.push((index.to(tensor.device(), DType::I64)?, dim, tensor.shape()[dim]));
            }
        }
        let indices: SmallVec<[Arg; 4]> = parts.iter().map(|(index, ..)| index.into()).collect();
        let shape =
            common_shape("indexing", &indices).map_err(|error| Error::new(ErrorKind::Index, error.into_cause()))?;
        drop(indices);

        // An index out of range makes the place -1, which the back end refuses.
        let fold = formula!("index", |place, index, size| {
            let index = index.lt(0.0).choose(index + size, index);
            (place.ge(0.0) * index.ge(0.0) * index.lt(size)).choose(place * size + index, -1.0)
        });
        let mut places = None;
        for (index, _, size) in &parts {
            let before = places.as_ref().map_or(Arg::from(0), Arg::Tensor);
            places = Some(fold.apply_as(args![before, index, *size as i64], DType::I64, DType::I64)?);
        }
        let places = places.expect("there is a lookup").reshape_to(&[shape.iter().product()])?;

        // Indexed dimensions that stand apart move to the front.
        let are_adjacent = dims.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        let (table, dim) = match are_adjacent {
            true => (tensor.clone(), dims[0]),
            false => (
                tensor.permute_to(
                    dims.iter().copied().chain((0..tensor.rank()).filter(|dim| !dims.contains(dim))).collect(),
                )?,
                0,
            ),
        };
        let (before, merged, after) =
            (&table.shape()[..dim], &table.shape()[dim..dim + dims.len()], &table.shape()[dim + dims.len()..]);
        let around = |middle: &[usize]| before.iter().chain(middle).chain(after).copied().collect::<Dims>();
        let (merged_shape, result_shape) = (around(&[merged.iter().product()]), around(&shape));
        Layout::contiguous(&result_shape).check_size()?;
        Ok(Self { table, dim, merged_shape, places, result_shape, parts })
    }

    /// Names the index behind a back end's error, which knows only the merged place.
    fn explain(&self, error: Error) -> Error {
        let check = |(index, dim, size): &(Tensor, usize, usize)| {
            index.to_vec::<i64>()?.into_iter().try_for_each(|at| wrap_index(at as isize, *dim, *size).map(drop))
        };
        if error.kind() == ErrorKind::Index {
            self.parts.iter().try_for_each(check).err().unwrap_or(error)
        } else {
            error
        }
    }
}
