//! Copies that move or drop elements by their indices alone: flips, rolls, padding with copies, and triangles.

use smallvec::SmallVec;

use super::promotion::args;
use super::view::wrap_dims;
use crate::backend::{Array, Operand, Run, Runs};
use crate::base::{DType, Device, Dims, Result, Shape, ensure};
use crate::pointwise::{Class, formula};
use crate::tensor::Tensor;

/// What lies beyond the ends of `a b c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// `c b | a b c | b a`.
    Reflect,
    /// `b a | a b c | c b`.
    Symmetric,
    /// `a a | a b c | c c`.
    Replicate,
    /// `b c | a b c | a b`.
    Circular,
}

impl Padding {
    /// The index that each element of a padded dimension copies.
    fn runs(self, size: usize, before: isize, after: isize) -> Result<Runs> {
        let widest = match self {
            Self::Reflect => size as isize - 1,
            Self::Symmetric => size as isize,
            Self::Replicate => before.max(after),
            Self::Circular => size as isize + before.min(after).min(0),
        };
        let len = size as i128 + before as i128 + after as i128;
        ensure!(
            size > 0 && before.max(after) <= widest && len > 0,
            Runtime,
            "pad: cannot pad an axis of size {size} by ({before}, {after}) in mode {self:?}: \
             each side takes at most {widest}, and neither input nor output may be empty"
        );
        ensure!(before.max(after) < 1 << 60, Runtime, "pad: ({before}, {after}) is more than can be counted");
        let [(front, cut), (back, cut_at_end)] =
            [before, after].map(|by| (by.max(0) as usize, by.min(0).unsigned_abs()));
        let [left, right] = match self {
            Self::Reflect => [1..front + 1, size - 1 - back..size - 1].map(Run::back_over),
            Self::Symmetric => [0..front, size - back..size].map(Run::back_over),
            Self::Replicate => [(0, front), (size - 1, back)].map(|(start, len)| Run { start, len, step: 0 }),
            Self::Circular => [size - cut_at_end - front..size - cut_at_end, cut..cut + back].map(Run::over),
        };
        Ok(Runs::new([left, Run::over(0..size), right]).cropped(cut..cut + len as usize))
    }
}

/// The runs for each dimension.
type Sources = SmallVec<[Runs; 4]>;

fn indices_of(runs: &Runs, device: Device) -> Result<Tensor> {
    let out = Array::empty(&[runs.count()], DType::I64, device)?;
    for (place, Run { start, len, step }) in runs.placed() {
        let [step, start] = [step as i64, start as i64].map(|number| Operand::Scalar(number.into()));
        let formula = formula!("run", |position, step, start| position.mul_add(step, start));
        out.narrowed(0, place..place + len).assign_map(formula, Class::I64, &[Operand::Position, step, start])?;
    }
    Ok(out.into())
}

impl Tensor {
    fn unmoved(&self) -> Sources {
        self.shape().iter().map(|&size| Runs::whole(size)).collect()
    }

    /// A copy that takes the indices of `sources` along each dimension. Nothing is recorded.
    fn rearranged(&self, sources: &[Runs]) -> Result<Self> {
        let shape: Dims = sources.iter().map(Runs::count).collect();
        let out = self.array().new_empty(&shape)?;
        if out.numel() == 0 || out.backend()?.rearrange(self.array(), sources, &out)? {
            return Ok(out.into());
        }
        drop(out);
        let mut moved = None;
        for (dim, runs) in sources.iter().enumerate().filter(|&(dim, runs)| !runs.is_whole(self.shape()[dim])) {
            let so_far = moved.unwrap_or_else(|| self.detach());
            moved = Some(so_far.index_select(dim as isize, &indices_of(runs, self.device())?)?);
        }
        moved.map_or_else(|| self.detach().contiguous_copy(), Ok)
    }

    /// Reverses the order along each of `dims`.
    pub fn flip(&self, dims: &[isize]) -> Result<Self> {
        let mut sources = self.unmoved();
        for dim in wrap_dims(dims, self.rank())?.into_iter().filter(|_| self.rank() > 0) {
            sources[dim] = Runs::new([Run::back_over(0..self.shape()[dim])]);
        }
        let dims = SmallVec::<[_; 4]>::from_slice(dims);
        self.rearranged(&sources)?.record_linear("flip", self, move |grad, _| grad.flip(&dims))
    }

    /// Shifts the elements cyclically along each of `dims`, or as one long vector if there are none.
    pub fn roll(&self, shifts: &[isize], dims: &[isize]) -> Result<Self> {
        ensure!(
            shifts.len() == dims.len().max(1),
            Runtime,
            "roll: needs one shift for each dimension, found shifts {} and dims {}",
            Shape(shifts),
            Shape(dims)
        );
        if dims.is_empty() {
            return self.reshape_to(&[self.numel()])?.roll(shifts, &[0])?.reshape_to(self.shape());
        }
        let mut totals = Dims::from_elem(0, self.rank());
        for (shift, &dim) in shifts.iter().zip(dims).filter(|_| self.numel() > 0) {
            let dim = self.real_dim("roll", dim)?;
            let size = self.shape()[dim];
            totals[dim] = (totals[dim] + shift.rem_euclid(size as isize) as usize) % size;
        }
        self.rolled(totals)
    }

    /// Shifts each dimension by at most its size.
    fn rolled(&self, shifts: Dims) -> Result<Self> {
        let runs = |(&size, shift): (&usize, &usize)| Runs::new([size - shift..size, 0..size - shift].map(Run::over));
        let sources: Sources = self.shape().iter().zip(&shifts).map(runs).collect();
        self.rearranged(&sources)?.record_linear("roll", self, move |grad, shape| {
            grad.rolled(shape.iter().zip(&shifts).map(|(size, shift)| size - shift).collect())
        })
    }

    /// Pads with copies of the elements. The amounts are as for [`Tensor::constant_pad`].
    pub fn pad(&self, amounts: &[isize], padding: Padding) -> Result<Self> {
        let mut sources = self.unmoved();
        for (dim, [before, after]) in self.padded_dims(amounts)? {
            sources[dim] = padding.runs(self.shape()[dim], before, after)?;
        }
        self.rearranged(&sources)?.record_linear("pad", self, move |grad, shape| {
            let mut total = grad.clone();
            for (dim, runs) in sources.iter().enumerate().filter(|&(dim, runs)| !runs.is_whole(shape[dim])) {
                let zeros = total.zeros_as(&[&shape[..=dim], &total.shape()[dim + 1..]].concat())?;
                total = zeros.index_add(dim as isize, &indices_of(runs, grad.device())?, &total)?;
            }
            Ok(total)
        })
    }

    /// Zeroes what lies above a diagonal of the last two dimensions, or what lies below it if `upper`.
    pub fn triangle(&self, upper: bool, diagonal: i64) -> Result<Self> {
        let rank = self.rank();
        ensure!(rank >= 2, Runtime, "tril and triu need a tensor with at least 2 dimensions, not {rank}");
        let (leading, matrix) = self.shape().split_at(rank - 2);
        let out = self.array().new_empty(self.shape())?;
        let batch = self.array().reshape(&[leading.iter().product(), matrix[0], matrix[1]])?;
        if out.numel() == 0 || out.backend()?.triangle(&batch, upper, diagonal, &out)? {
            let name = if upper { "triu" } else { "tril" };
            return Self::from(out).record_linear(name, self, move |grad, _| grad.triangle(upper, diagonal));
        }
        drop((out, batch));
        // Vectors hold twice as many narrow numbers.
        let dtype = if matrix[0].max(matrix[1]) < 1 << 30 { DType::I32 } else { DType::I64 };
        let [row, column] = [0, 1].map(|dim| Self::indices_along(matrix, dim, self.device())?.to_dtype(dtype));
        let diagonal = diagonal.clamp(-1 - matrix[0] as i64, 1 + matrix[1] as i64);
        let inside = match upper {
            true => formula!("triu", |row, column, diagonal| (column - row).ge(diagonal)),
            false => formula!("tril", |row, column, diagonal| (column - row).le(diagonal)),
        };
        inside.apply_as(args![&row?, &column?, diagonal], dtype, DType::Bool)?.choose(self, false)
    }
}
