//! Gather and scatter.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::smallvec;

use super::memory::{Ptr, opaque_count, with_bits};
use super::reduce::{Total, with_combine};
use super::simd::with_simd;
use super::{map, threads};
use crate::backend::{Array, Combine, Scatter};
use crate::base::{DType, Dims, Element, Result, bail, coalesce, with_element};

/// A walk over `N` layouts of one shape, a row at a time, in row-major order.
struct Rows<const N: usize> {
    sizes: Dims,
    strides: [Dims; N],
}

impl<const N: usize> Rows<N> {
    fn new(shape: &[usize], mut strides: [Dims; N]) -> Self {
        Self { sizes: coalesce(shape, &mut strides, None), strides }
    }

    fn steps(&self) -> [usize; N] {
        self.strides.each_ref().map(|strides| strides[strides.len() - 1])
    }

    /// Calls `visit` with the offsets and length of each run within a range of row-major positions.
    #[inline(always)]
    fn for_runs(&self, range: Range<usize>, mut visit: impl FnMut([usize; N], usize)) {
        let last = self.sizes.len() - 1;
        let (mut position, mut rest): (Dims, _) = (smallvec![0; last + 1], range.start);
        for dim in (0..=last).rev() {
            (position[dim], rest) = (rest % self.sizes[dim], rest / self.sizes[dim]);
        }
        let (position, mut left) = (&mut position[..], range.len());
        while left > 0 {
            let len = left.min(self.sizes[last] - position[last]);
            visit(std::array::from_fn(|k| position.iter().zip(&self.strides[k]).map(|(p, s)| p * s).sum()), len);
            left -= len;
            position[last] = 0;
            for dim in (0..last).rev() {
                position[dim] += 1;
                if position[dim] < self.sizes[dim] {
                    break;
                }
                position[dim] = 0;
            }
        }
    }
}

/// Refuses an index outside `0..size`, other than `allowed`.
pub fn check_indices(index: &Array, size: usize, allowed: Option<i64>) -> Result<()> {
    let shape: Dims = index.layout.dims().map(|(size, stride)| if stride == 0 { 1 } else { size }).collect();
    let (rows, start) = (Rows::new(&shape, [index.layout.strides.clone()]), index.ptr::<i64>());
    let ([step], count, is_suspect) = (rows.steps(), shape.iter().product(), AtomicBool::new(false));
    // SAFETY: the walk stays inside the array.
    let values =
        move |offset: usize, len: usize, step: usize| (0..len).map(move |at| unsafe { *start.at(offset + at * step) });
    // Only an index that is out of range sets the sign bit. With no early exit, this runs in vectors.
    let signs = move |all: i64, value: i64| all | value | (size as i64 - 1).wrapping_sub(value);
    threads::for_ranges(count, 1, &|range| {
        rows.for_runs(range, |[offset], len| {
            let all = if step == 1 {
                with_simd!(_ => values(offset, len, 1).fold(0, signs))
            } else {
                values(offset, len, step).fold(0, signs)
            };
            if all < 0 {
                is_suspect.store(true, Relaxed);
            }
        })
    });
    let (mut wrong, is_wrong) = (None, |&value: &i64| value as u64 >= size as u64 && Some(value) != allowed);
    if is_suspect.into_inner() {
        rows.for_runs(0..count, |[offset], len| wrong = wrong.or_else(|| values(offset, len, step).find(is_wrong)));
    }
    match wrong {
        Some(value) => bail!(Index, "index {value} is out of bounds for a dimension of size {size}"),
        None => Ok(()),
    }
}

/// The indexed side of a gather or scatter, and the side that is walked in step with the indices.
struct Lookup<'a> {
    rows: Rows<3>,
    index: Ptr<i64>,
    size: usize,
    stride: usize,
    /// Where one index serves a whole row, only rows with these are visited.
    owned: Range<usize>,
    /// Set by an index out of range, which is skipped. Looking beforehand would read all of them twice.
    is_suspect: &'a AtomicBool,
}

impl<'a> Lookup<'a> {
    fn new(table: &Array, dim: usize, index: &Array, walked: &Array, is_suspect: &'a AtomicBool) -> Self {
        let (mut around, size) = (table.layout.strides.clone(), table.shape()[dim]);
        let stride = std::mem::take(&mut around[dim]);
        let rows = Rows::new(index.shape(), [around, index.layout.strides.clone(), walked.layout.strides.clone()]);
        Self { rows, index: index.ptr(), size, stride, owned: 0..size, is_suspect }
    }

    /// Calls `visit` with matching offsets into the table and the walked side.
    #[inline(always)]
    fn for_pairs(&self, range: Range<usize>, visit: impl Fn(usize, usize)) {
        let (&Self { index: indices, size, stride, is_suspect, .. }, steps) = (self, self.rows.steps());
        let index_at = move |at: usize| {
            // SAFETY: the walk stays inside the indices.
            let index = unsafe { *indices.at(at) } as usize;
            if index >= size {
                is_suspect.store(true, Relaxed);
            }
            (index < size).then_some(index)
        };
        self.rows.for_runs(
            range,
            #[inline(always)]
            move |[table, index, walked], len| {
                // Known steps let the compiler use vectors, or at least fewer registers.
                macro_rules! whole_row {
                    ($a:expr, $c:expr) => {
                        if let Some(row) = index_at(index).filter(|row| self.owned.contains(row)) {
                            (0..len).for_each(|at| visit(table + row * stride + at * $a, walked + at * $c))
                        }
                    };
                }
                // The compiler would use gather instructions, which many processors run slower than plain loads.
                macro_rules! one_by_one {
                    ($a:expr, $b:expr, $c:expr) => {
                        for at in 0..len {
                            if let Some(place) = index_at(index + at * $b) {
                                visit(table + at * $a + opaque_count(place * stride), walked + at * $c)
                            }
                        }
                    };
                }
                match steps {
                    [1, 0, 1] => whole_row!(1, 1),
                    [1, 0, 0] => whole_row!(1, 0),
                    [a, 0, c] => whole_row!(a, c),
                    [0, 1, 1] => one_by_one!(0, 1, 1),
                    [a, b, c] => one_by_one!(a, b, c),
                }
            },
        );
    }
}

pub fn gather(input: &Array, dim: usize, index: &Array, out: &Array) -> Result<()> {
    let is_suspect = AtomicBool::new(false);
    let lookup = &Lookup::new(input, dim, index, out, &is_suspect);
    with_bits!(out.dtype, T => {
        let (from, to) = (input.ptr::<T>(), out.ptr::<T>());
        threads::for_ranges(out.numel(), 2, &|range| {
            // SAFETY: the offsets lie inside their arrays, and each task has its own range of the output.
            with_simd!(_ => lookup.for_pairs(range, move |table, walked| unsafe { *to.at(walked) = *from.at(table) }))
        })
    });
    if is_suspect.into_inner() { check_indices(index, input.shape()[dim], None) } else { Ok(()) }
}

/// Scatters into `out`. If there is a `start`, each task first copies its part of that, which is then in its cache.
pub fn scatter(start: Option<&Array>, scatter: Scatter, out: &Array) -> Result<()> {
    let (Scatter { combine, source, dim, index }, is_suspect) = (scatter, AtomicBool::new(false));
    if out.dtype.is_half() && matches!(combine, Some(Combine::Sum | Combine::Product)) {
        start.inspect(|start| map::copy(start, out));
        return scatter_in_float32(scatter, out);
    }
    let lookup = |out: &Array, index: &Array, source: &Array| Lookup::new(out, dim, index, source, &is_suspect);
    let begin = |dim: usize, range: &Range<usize>| {
        if let Some(start) = start {
            map::copy(&start.narrowed(dim, range.clone()), &out.narrowed(dim, range.clone()));
        }
    };
    let (shape, size, whole) = (index.shape(), out.shape()[dim], lookup(out, index, source));
    let work = 2 * index.numel() + start.map_or(0, Array::numel);
    let across = (0..shape.len()).find(|&other| other != dim && shape[other] > 1);
    match across.filter(|_| work >= 2 * threads::GRAIN) {
        None => {
            start.inspect(|start| map::copy(start, out));
            merge_into(combine, &whole, source, out);
        }
        // Threads that each took a piece of every row would fight over its cache lines, so each takes whole rows.
        Some(across) if across > dim && whole.rows.steps()[1] == 0 => {
            let width = whole.rows.sizes[whole.rows.sizes.len() - 1];
            let shares = (work / threads::GRAIN).min(width / 16).min(size).clamp(1, threads::num_threads());
            threads::for_each(shares, &|share| {
                let owned = threads::part(size, shares, share);
                begin(dim, &owned);
                merge_into(combine, &Lookup { owned, ..lookup(out, index, source) }, source, out)
            });
        }
        // Slices across another dimension never meet, so each is a task that keeps its own order.
        Some(across) => {
            const SLICE: usize = 16;
            let unit = if out.strides()[across] < SLICE { SLICE } else { 1 };
            let slices = shape[across].div_ceil(unit);
            threads::for_ranges(slices, work / slices, &|range| {
                let range = range.start * unit..shape[across].min(range.end * unit);
                begin(across, &range);
                let [source, index, out] = [source, index, out].map(|array| array.narrowed(across, range.clone()));
                merge_into(combine, &lookup(&out, &index, &source), &source, &out);
            });
        }
    }
    if is_suspect.into_inner() { check_indices(index, size, None) } else { Ok(()) }
}

/// A half-precision sum would stall after a few hundred terms. Only the places that are named are widened.
fn scatter_in_float32(whole: Scatter, out: &Array) -> Result<()> {
    let Scatter { dim, index, .. } = whole;
    let (wide, source) = (Array::empty(out.shape(), DType::F32, out.device())?, whole.source.cast(DType::F32)?);
    let carry = |from: &Array, to: &Array| {
        let named = from.new_empty(index.shape())?;
        gather(from, dim, index, &named)?;
        scatter(None, Scatter { combine: None, source: &named.cast(to.dtype)?, dim, index }, to)
    };
    carry(out, &wide)?;
    scatter(None, Scatter { source: &source, ..whole }, &wide)?;
    carry(&wide, out)
}

fn merge_into(combine: Option<Combine>, lookup: &Lookup, source: &Array, out: &Array) {
    // Two selections in a row compile to no branch, which would be mispredicted half the time.
    let keep_nan = |old: f32, best: f32| if old.is_nan() { old } else { best };
    match (combine, out.dtype) {
        (None, dtype) => with_bits!(dtype, T => scatter_as::<T>(lookup, source, out, |_, new| new)),
        (Some(Combine::Sum), DType::F32) => {
            with_simd!(_ => scatter_as(lookup, source, out, |old: f32, new| old + new));
        }
        (Some(Combine::Max), DType::F32) => {
            scatter_as(lookup, source, out, |old, new| keep_nan(old, if old > new { old } else { new }))
        }
        (Some(Combine::Min), DType::F32) => {
            scatter_as(lookup, source, out, |old, new| keep_nan(old, if old < new { old } else { new }))
        }
        (Some(Combine::Sum), DType::F64) => scatter_as(lookup, source, out, |old: f64, new| old + new),
        (Some(Combine::Sum), DType::I64) => scatter_as(lookup, source, out, i64::wrapping_add),
        (Some(combine), dtype) => {
            with_element!(dtype, T => scatter_as(lookup, source, out, |old: T, new| merge(combine, old, new)))
        }
    }
}

#[inline(always)]
fn merge<T: Element>(combine: Combine, old: T, new: T) -> T {
    with_combine!(combine, KNOWN => match T::DTYPE.is_float() {
        true => old.cast::<f64>().merge(KNOWN, new.cast()).cast(),
        false => old.cast::<i64>().merge(KNOWN, new.cast()).cast(),
    })
}

#[inline(always)]
fn scatter_as<T: Copy>(lookup: &Lookup, source: &Array, out: &Array, merge: impl Fn(T, T) -> T) {
    let (from, to) = (source.ptr::<T>(), out.ptr::<T>());
    // SAFETY: the offsets lie inside their arrays, and no other task has this part of the output.
    lookup.for_pairs(0..source.numel(), move |table, walked| unsafe {
        *to.at(table) = merge(*to.at(table), *from.at(walked))
    });
}
