//! Reductions. Tiles are merged in their class, and totals in 64 bits, so that long sums do not stall.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::convert::{self, Patch};
use super::evaluator::{Evaluator, Lead, Walk, cost};
use super::memory::{Ptr, Scratch};
use super::primitives::{Compute, maximum, minimum};
use super::simd::{Number, load, with_simd};
use super::threads;
use crate::backend::{Array, Combine, Map};
use crate::base::{DType, Element, Scalar};
use crate::pointwise::Class;

/// About how many totals a task keeps, when there are many results.
const TOTALS_AT_ONCE: usize = 4096;

/// A type that totals are kept in.
pub trait Total: Element {
    fn merge(self, combine: Combine, other: Self) -> Self;
}

impl Total for f64 {
    #[inline(always)]
    fn merge(self, combine: Combine, other: Self) -> Self {
        match combine {
            Combine::Sum => self + other,
            Combine::Product => self * other,
            Combine::Max => select_unpredictable((other > self) | other.is_nan(), other, self),
            Combine::Min => select_unpredictable((other < self) | other.is_nan(), other, self),
            Combine::LogAddExp if self == other => self + std::f64::consts::LN_2,
            Combine::LogAddExp => self.max(other) + (-(self - other).abs()).exp().ln_1p(),
        }
    }
}

impl Total for i64 {
    #[inline(always)]
    fn merge(self, combine: Combine, other: Self) -> Self {
        match combine {
            Combine::Sum => self.wrapping_add(other),
            Combine::Product => self.wrapping_mul(other),
            Combine::Max | Combine::LogAddExp => self.max(other),
            Combine::Min => self.min(other),
        }
    }
}

/// The value that merging leaves others unchanged with.
pub fn neutral<T: Element>(combine: Combine) -> T {
    T::from_f64(match combine {
        Combine::Sum => 0.0,
        Combine::Product => 1.0,
        Combine::Max | Combine::LogAddExp => f64::NEG_INFINITY,
        Combine::Min => f64::INFINITY,
    })
}

/// Evaluates the body with `$known` as a constant, so that its loops have no branch on it.
macro_rules! with_combine {
    ($combine:expr, $known:ident => $body:expr) => {
        with_combine!(@match $combine, $known, $body, Sum, Product, Max, Min, LogAddExp)
    };
    (@match $combine:expr, $known:ident, $body:expr, $($variant:ident),*) => {
        match $combine {
            $(Combine::$variant => {
                const $known: Combine = Combine::$variant;
                $body
            })*
        }
    };
}

pub(super) use with_combine;

#[inline(always)]
fn merge_vectors<S: Simd, V: SimdBase<S>>(combine: Combine, a: V, b: V) -> V {
    match combine {
        Combine::Sum => a + b,
        Combine::Product => a * b,
        Combine::Max | Combine::LogAddExp => maximum(a, b),
        Combine::Min => minimum(a, b),
    }
}

/// Merges a contiguous row into one value.
///
/// # Safety
/// `len` elements must be readable.
#[inline(always)]
pub unsafe fn merge_row<S: Simd, T: Number>(simd: S, combine: Combine, row: *const T, len: usize) -> T {
    let lanes = T::Vector::<S>::LEN;
    let start = T::Vector::<S>::splat(simd, neutral(combine));
    let (mut merged, mut at) = ([start; 4], 0);
    // SAFETY: loads stop at `len`.
    unsafe {
        while at + 4 * lanes <= len {
            for (index, vector) in merged.iter_mut().enumerate() {
                *vector = merge_vectors(combine, *vector, load(simd, row.add(at + index * lanes), lanes));
            }
            at += 4 * lanes;
        }
        while at < len {
            let inside: <T::Vector<S> as SimdBase<S>>::Mask =
                SimdMask::from_bitmask(simd, (1 << lanes.min(len - at)) - 1);
            merged[0] = merge_vectors(combine, merged[0], inside.select(load(simd, row.add(at), len - at), start));
            at += lanes;
        }
    }
    let [a, b, c, d] = merged;
    let all = merge_vectors(combine, merge_vectors(combine, a, b), merge_vectors(combine, c, d));
    match combine {
        Combine::Sum => all.reduce_sum(),
        Combine::Product => all.reduce_product(),
        _ if all.simd_ne(all).any_true() => T::from_f64(f64::NAN),
        Combine::Min => all.reduce_min(),
        _ => all.reduce_max(),
    }
}

/// Merges a tile of values into the totals that `patch` describes.
///
/// # Safety
/// The values must fill the tile, and the patch must lie inside the totals.
unsafe fn merge_tile<T: Number, A: Total>(combine: Combine, values: *const T, totals: *mut A, patch: Patch) {
    let Patch { rows, columns, row_stride, column_stride } = patch;
    // SAFETY: every index is inside the tile or the patch.
    with_simd!(simd => with_combine!(combine, KNOWN => unsafe {
        // Rows that share their totals are first added in fours, which spares most of the conversions.
        let in_fours = if (KNOWN, T::DTYPE, row_stride, column_stride) == (Combine::Sum, DType::F32, 0, 1) { rows / 4 * 4 } else { 0 };
        for four in (0..in_fours).step_by(4).map(|row| values.add(row * columns)) {
            for column in 0..columns {
                let at = |row: usize| (*four.add(row * columns + column)).cast::<f32>();
                let sum = (at(0) + at(1)) + (at(2) + at(3));
                *totals.add(column) = (*totals.add(column)).merge(KNOWN, sum.cast());
            }
        }
        for row in (in_fours..rows).take_while(|_| KNOWN != Combine::LogAddExp) {
            let (values, totals) = (values.add(row * columns), totals.add(row * row_stride));
            if column_stride == 1 {
                for column in 0..columns {
                    *totals.add(column) = (*totals.add(column)).merge(KNOWN, (*values.add(column)).cast());
                }
            } else if column_stride == 0 && columns > 4 {
                *totals = (*totals).merge(KNOWN, merge_row(simd, KNOWN, values, columns).cast());
            } else if column_stride == 0 {
                // In the class, from left to right: the sum of a few numbers is what `a + b + c` gives.
                let merge = |row: T, column| row.cast::<A>().merge(KNOWN, (*values.add(column)).cast()).cast::<T>();
                *totals = (*totals).merge(KNOWN, (0..columns).fold(neutral(KNOWN), merge).cast());
            } else {
                for column in 0..columns {
                    let total = totals.add(column * column_stride);
                    *total = (*total).merge(KNOWN, (*values.add(column)).cast());
                }
            }
        }
    }))
}

pub fn reduce(combine: Combine, map: Map, shape: &[usize], scale: f64, out: &Array) {
    match map.class {
        Class::F32 => reduce_in::<f32, f64>(combine, map, shape, scale, out),
        Class::F64 => reduce_in::<f64, f64>(combine, map, shape, scale, out),
        Class::I32 => reduce_in::<i32, i64>(combine, map, shape, scale, out),
        Class::I64 => reduce_in::<i64, i64>(combine, map, shape, scale, out),
    }
}

fn reduce_in<T: Compute, A: Total>(combine: Combine, map: Map, shape: &[usize], scale: f64, out: &Array) {
    let walk = Walk::new(map, shape, &out.layout, Lead::LargestInput);
    let (output, results, count) = (map.inputs.len(), out.numel(), shape.iter().product::<usize>());
    let merge_tiles = |walk: &Walk, range, origin, totals: Ptr<A>| {
        let mut evaluator = Evaluator::<T>::new(map, walk);
        walk.for_tiles(range, origin, |tile| {
            let (offset, patch) = walk.locate(tile, output);
            // SAFETY: the totals are laid out as the output is, and no other task has these ones.
            unsafe { merge_tile(combine, evaluator.evaluate(tile, None), totals.at(offset), patch) };
        });
    };

    // SAFETY: each caller has that many totals of its own.
    let clear = |totals: Ptr<A>, len: usize| (0..len).for_each(|at| unsafe { totals.at(at).write(neutral(combine)) });
    let finish = |totals: &mut [A], first: usize| {
        for total in totals.iter_mut().take_while(|_| scale != 1.0) {
            if let Scalar::Float(value) = (*total).into() {
                *total = A::from_f64(value * scale);
            }
        }
        let row = Patch { rows: 1, columns: totals.len(), row_stride: 0, column_stride: 1 };
        // SAFETY: `out` is contiguous, and each call has its own stretch of it.
        unsafe { convert::write(totals.as_ptr(), out.dtype, out.bytes().at(first * out.dtype.size()), row) };
    };

    // Few results: parts of the input get totals of their own. Many results: the results are shared out.
    let parts =
        threads::fixed_parts(walk.tile_count(), walk.tile_len() * cost(map)).min((count / results / 128).max(1));
    let outermost = walk.strides[output].iter().copied().enumerate().max_by_key(|&(_, stride)| stride);
    if let Some((dim, stride)) = outermost.filter(|_| parts == 1 && results > 1) {
        // Totals are finished while they are in the cache.
        let slices = TOTALS_AT_ONCE.div_ceil(stride).max(if dim + 1 == walk.sizes.len() { 256 } else { 1 });
        return threads::for_ranges(walk.sizes[dim], count / walk.sizes[dim] * cost(map), &|range| {
            let mut block = walk.clone();
            for first in range.clone().step_by(slices) {
                block.sizes[dim] = slices.min(range.end - first);
                let (len, start) = (block.sizes[dim] * stride, first * stride);
                let totals = Scratch::new(len);
                clear(totals.ptr(), len);
                merge_tiles(&block, 0..block.tile_count(), (dim, first), Ptr(totals.ptr().0.wrapping_sub(start)));
                // SAFETY: the scratch holds that many, and all are set.
                finish(unsafe { std::slice::from_raw_parts_mut(totals.ptr().0, len) }, start);
            }
        });
    }
    let scratch = Scratch::new(parts * results);
    let totals = scratch.ptr();
    threads::for_each(parts, &|part| {
        clear(totals.offset(part * results), results);
        merge_tiles(&walk, threads::part(walk.tile_count(), parts, part), (0, 0), totals.offset(part * results));
    });
    // SAFETY: the tasks are over, and every total is set.
    let (first, others) = unsafe { std::slice::from_raw_parts_mut(totals.0, parts * results) }.split_at_mut(results);
    for part in others.chunks(results) {
        with_combine!(combine, KNOWN => first.iter_mut().zip(part).for_each(|(a, &b)| *a = a.merge(KNOWN, b)));
    }
    finish(first, 0);
}
