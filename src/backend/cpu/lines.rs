//! Operations along one dimension: the place of an extreme, and scans.

use super::memory::{Ptr, opaque_count};
use super::primitives::with_class;
use super::reduce::{Total, merge_row, neutral, with_combine};
use super::simd::{Number, with_simd};
use super::threads;
use crate::backend::{Array, Combine};
use crate::base::Result;
use crate::pointwise::Class;

/// A contiguous array of a compute class, seen as `[outer, len, inner]`.
struct Lines {
    array: Array,
    outer: usize,
    len: usize,
    inner: usize,
}

/// Neighbouring lines are walked together, this many at a time.
const BUNDLE: usize = 256;

impl Lines {
    fn new(input: &Array, dim: usize) -> Result<Self> {
        let (array, shape) = (input.cast(Class::of(input.dtype).dtype())?.contiguous()?, input.shape());
        Ok(Self {
            array,
            outer: shape[..dim].iter().product(),
            len: shape[dim],
            inner: shape[dim + 1..].iter().product(),
        })
    }

    /// Visits each bundle with its outer index, its first inner index and its width.
    fn for_bundles(&self, cost: usize, visit: impl Fn(usize, usize, usize) + Sync) {
        let bundles = self.inner.div_ceil(BUNDLE);
        threads::for_ranges(self.outer * bundles, self.len * self.inner.min(BUNDLE) * cost, &|range| {
            for index in range {
                let (outer, first) =
                    if bundles == 1 { (index, 0) } else { (index / bundles, index % bundles * BUNDLE) };
                visit(outer, first, BUNDLE.min(self.inner - first));
            }
        });
    }
}

pub fn arg_reduce(combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
    let lines = Lines::new(input, dim)?;
    with_class!(Class::of(input.dtype), T => arg_reduce_in::<T>(combine == Combine::Max, &lines, out.ptr()));
    Ok(())
}

#[allow(clippy::eq_op)] // `x != x` finds NaN in a type that may be an integer.
fn arg_reduce_in<T: Number>(max: bool, lines: &Lines, out: Ptr<i64>) {
    let (input, &Lines { len, inner, .. }) = (lines.array.ptr::<T>(), lines);
    // SAFETY: indices stay inside `[outer, len, inner]` and `[outer, inner]`, and each bundle has its own results.
    lines.for_bundles(2, |outer, first, width| unsafe {
        let (input, out) = (input.offset(outer * len * inner + first), out.offset(outer * inner + first));
        with_simd!(simd => if inner == 1 {
            let best = if max { merge_row(simd, Combine::Max, input.0, len) } else { merge_row(simd, Combine::Min, input.0, len) };
            let (row, matches) = (std::slice::from_raw_parts(input.0, len), |&x: &T| (x == best) | (x != x));
            let skipped = row.chunks_exact(32).take_while(|chunk| !chunk.iter().fold(false, |any, x| any | matches(x))).count() * 32;
            *out.0 = (skipped + row[skipped..].iter().position(matches).unwrap_or(0)) as i64;
        } else {
            let (mut best, mut places) = ([T::default(); BUNDLE], [0i64; BUNDLE]);
            std::ptr::copy_nonoverlapping(input.0, best.as_mut_ptr(), width);
            for step in 1..len {
                let row = std::slice::from_raw_parts(input.at(step * inner), width);
                for ((best, place), &x) in best.iter_mut().zip(&mut places).zip(row) {
                    let wins = (if max { x > *best } else { x < *best }) | ((x != x) & (*best == *best));
                    (*best, *place) = if wins { (x, step as i64) } else { (*best, *place) };
                }
            }
            std::ptr::copy_nonoverlapping(places.as_ptr(), out.0, width);
        })
    });
}

pub fn scan(combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
    let (lines, class) = (Lines::new(input, dim)?, Class::of(input.dtype));
    let wide = if out.dtype == class.dtype() { out.clone() } else { lines.array.new_empty(out.shape())? };
    match class {
        Class::F32 => scan_in::<f32, f64>(combine, &lines, wide.ptr()),
        Class::F64 => scan_in::<f64, f64>(combine, &lines, wide.ptr()),
        Class::I32 => scan_in::<i32, i64>(combine, &lines, wide.ptr()),
        Class::I64 => scan_in::<i64, i64>(combine, &lines, wide.ptr()),
    }
    if wide.dtype == out.dtype { Ok(()) } else { out.assign(&wide) }
}

fn scan_in<T: Number, A: Total>(combine: Combine, lines: &Lines, out: Ptr<T>) {
    let (input, &Lines { len, inner, .. }) = (lines.array.ptr::<T>(), lines);
    // SAFETY: callers stay inside both arrays, which are `[outer, len, inner]`, and each task has its own lines.
    let advance = move |combine: Combine, total: &mut A, at: usize| unsafe {
        *total = total.merge(combine, (*input.at(at)).cast());
        *out.at(at) = total.cast();
    };
    if inner == 1 {
        // Each step waits for the last, so two lines go side by side. An odd one is its own partner.
        return threads::for_ranges(lines.outer.div_ceil(2), 8 * len, &|pairs| {
            with_combine!(combine, KNOWN => for pair in pairs {
                let (starts, mut totals) = ([2 * pair, (2 * pair + 1).min(lines.outer - 1)].map(|line| line * len), [neutral(KNOWN); 2]);
                for step in 0..len {
                    advance(KNOWN, &mut totals[0], starts[0] + step);
                    advance(KNOWN, &mut totals[1], starts[1] + step);
                }
            })
        });
    }
    lines.for_bundles(8, |outer, first, width| {
        with_combine!(combine, KNOWN => {
            let mut totals = [neutral::<A>(KNOWN); BUNDLE];
            for row in (0..len).map(|step| (outer * len + step) * inner + first) {
                totals[..width].iter_mut().enumerate().for_each(|(line, total)| advance(KNOWN, total, row + line));
            }
        })
    });
}

pub fn arg_scan(combine: Combine, input: &Array, dim: usize, out: &Array) -> Result<()> {
    let lines = Lines::new(input, dim)?;
    with_class!(Class::of(input.dtype), T => match combine {
        Combine::Max => arg_scan_in::<T>(&lines, out.ptr(), |x, best| x >= best),
        _ => arg_scan_in::<T>(&lines, out.ptr(), |x, best| x <= best),
    });
    Ok(())
}

#[allow(clippy::eq_op)] // As in `arg_reduce_in`.
fn arg_scan_in<T: Number>(lines: &Lines, out: Ptr<i64>, reaches: impl Fn(T, T) -> bool + Sync) {
    let (input, &Lines { len, inner, .. }) = (lines.array.ptr::<T>(), lines);
    // SAFETY: both arrays are `[outer, len, inner]`, and each bundle has its own lines.
    lines.for_bundles(4, |outer, first, width| unsafe {
        let (input, out) = (input.offset(outer * len * inner + first), out.offset(outer * len * inner + first));
        let advance = |best: &mut (T, usize), step: usize, at: usize| {
            let x = *input.at(at);
            if reaches(x, best.0) || x != x {
                // A branch that is seldom taken beats a chain of selections.
                *best = (x, opaque_count(step));
            }
            *out.at(at) = best.1 as i64;
        };
        if inner == 1 {
            let mut best = (*input.0, 0);
            (0..len).for_each(|step| advance(&mut best, step, step));
        } else {
            let mut bests: Vec<_> = (0..width).map(|line| (*input.at(line), 0)).collect();
            for step in 0..len {
                bests.iter_mut().enumerate().for_each(|(line, best)| advance(best, step, step * inner + line));
            }
        }
    });
}
