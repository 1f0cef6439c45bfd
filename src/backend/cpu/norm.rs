//! Layer and RMS normalisation, a row at a time.

use super::memory::{Ptr, Scratch};
use super::simd::{Float, Lanes, Simd, for_vectors, with_simd};
use super::threads;
use crate::backend::{Array, Norm};
use crate::pointwise::real::Real;

/// Long rows are summed in stretches of this many elements, which are added in 64 bits.
const STRETCH: usize = 4096;

#[derive(Clone, Copy)]
struct Rows<T> {
    input: Ptr<T>,
    weight: Option<Ptr<T>>,
    statistics: Ptr<T>,
    len: usize,
    centered: bool,
}

impl<T: Float> Rows<T> {
    fn new(norm: Norm) -> Self {
        let (weight, len) = (norm.weight.map(Array::ptr), norm.input.shape()[1]);
        Self { input: norm.input.ptr(), weight, statistics: norm.statistics.ptr(), len, centered: norm.centered }
    }

    /// The mean of `x - shift`, or of its square.
    ///
    /// # Safety
    /// The row must hold `len` elements.
    #[inline(always)]
    unsafe fn moment<S: Simd>(&self, simd: S, row: Ptr<T>, shift: Lanes<S, T>, squared: bool) -> f64 {
        let mut total = 0.0;
        for first in (0..self.len).step_by(STRETCH) {
            // Four sums take turns, so that none waits for its last addition.
            let [mut a, mut b, mut c, mut d] = [Lanes::<S, T>::of(simd, 0.0); 4];
            for_vectors!(Lanes::<S, T>::LEN, STRETCH.min(self.len - first), |at, left| {
                // SAFETY: loads stop at `len`.
                let x = (unsafe { Lanes::load(simd, row.at(first + at), left) } - shift).first(left, 0.0);
                [a, b, c, d] = [b, c, d, if squared { x.mul_add(x, a) } else { a + x }];
            });
            total += ((a + b) + (c + d)).sum().cast::<f64>();
        }
        total / self.len as f64
    }

    /// # Safety
    /// The row must lie inside the arrays, and belong to the calling task.
    #[inline(always)]
    unsafe fn forward<S: Simd>(&self, simd: S, row: usize, bias: Option<Ptr<T>>, epsilon: f64, out: Ptr<T>) {
        let (input, out) = (self.input.offset(row * self.len), out.offset(row * self.len));
        // SAFETY: loads and stores stop at `len`.
        unsafe {
            let mean = if self.centered { self.moment(simd, input, Lanes::of(simd, 0.0), false) } else { 0.0 };
            let scale = (self.moment(simd, input, Lanes::of(simd, mean), true) + epsilon).sqrt().recip();
            (*self.statistics.at(2 * row), *self.statistics.at(2 * row + 1)) = (T::from_f64(mean), T::from_f64(scale));
            for_vectors!(Lanes::<S, T>::LEN, self.len, |at, left| {
                let mut y = (Lanes::load(simd, input.at(at), left) - mean) * scale;
                if let Some(weight) = self.weight {
                    y = y * Lanes::load(simd, weight.at(at), left);
                }
                if let Some(bias) = bias {
                    y = y + Lanes::load(simd, bias.at(at), left);
                }
                y.store(out.at(at), left);
            });
        }
    }

    /// # Safety
    /// As for `forward`. `affine` must be the task's own `[2, len]` sums.
    #[inline(always)]
    unsafe fn backward<S: Simd>(&self, simd: S, row: usize, grad: Ptr<T>, out: Ptr<T>, affine: Option<Ptr<T>>) {
        let [input, grad, out] = [self.input, grad, out].map(|array| array.offset(row * self.len));
        // SAFETY: loads and stores stop at `len`.
        unsafe {
            let mean = Lanes::splat(simd, *self.statistics.at(2 * row));
            let scale = Lanes::splat(simd, *self.statistics.at(2 * row + 1));
            let (mut sum, mut projection) = (Lanes::<S, T>::of(simd, 0.0), Lanes::of(simd, 0.0));
            for_vectors!(Lanes::<S, T>::LEN, self.len, |at, left| {
                let normal = ((Lanes::load(simd, input.at(at), left) - mean) * scale).first(left, 0.0);
                let mut g = Lanes::load(simd, grad.at(at), left);
                if let Some(sums) = affine {
                    g.mul_add(normal, Lanes::load(simd, sums.at(at), left)).store(sums.at(at), left);
                    (g + Lanes::load(simd, sums.at(self.len + at), left)).store(sums.at(self.len + at), left);
                }
                if let Some(weight) = self.weight {
                    g = g * Lanes::load(simd, weight.at(at), left);
                }
                (sum, projection) = (sum + g, g.mul_add(normal, projection));
            });
            let share = (self.len as f64).recip();
            let sum = Lanes::splat(simd, if self.centered { sum.sum() } else { T::default() }) * share;
            let slope = Lanes::splat(simd, projection.sum()) * share * scale;
            for_vectors!(Lanes::<S, T>::LEN, self.len, |at, left| {
                let mut g = Lanes::load(simd, grad.at(at), left);
                if let Some(weight) = self.weight {
                    g = g * Lanes::load(simd, weight.at(at), left);
                }
                ((g - sum - (Lanes::load(simd, input.at(at), left) - mean) * slope) * scale).store(out.at(at), left);
            });
        }
    }
}

pub fn norm<T: Float>(norm: Norm, bias: Option<&Array>, epsilon: f64, out: &Array) {
    let (rows, bias, count, out) = (Rows::<T>::new(norm), bias.map(Array::ptr), out.shape()[0], out.ptr());
    threads::for_ranges(count, 3 * (rows.len + 64), &|range| {
        with_simd!(simd => for row in range {
            // SAFETY: each task has its own rows.
            unsafe { rows.forward(simd, row, bias, epsilon, out) };
        })
    });
}

pub fn norm_grad<T: Float>(norm: Norm, grad: &Array, out: &Array, affine: Option<&Array>) {
    let (rows, count, grad, out) = (Rows::<T>::new(norm), out.shape()[0], grad.ptr(), out.ptr());
    let parts = threads::fixed_parts(count.div_ceil(16), 16 * rows.len);
    let sums_len = if affine.is_some() { 2 * rows.len } else { 0 };
    let scratch = Scratch::<T>::new(parts * sums_len);
    let sums = scratch.ptr();
    // SAFETY: each part has its own rows and its own sums, which are read only after all parts are done.
    unsafe {
        threads::for_each(parts, &|part| {
            let own = sums.offset(part * sums_len);
            own.0.write_bytes(0, sums_len);
            with_simd!(simd => for row in threads::part(count, parts, part) {
                rows.backward(simd, row, grad, out, (sums_len > 0).then_some(own));
            });
        });
        if let Some(total) = affine.map(Array::ptr::<T>) {
            std::ptr::copy_nonoverlapping(sums.0, total.0, sums_len);
            for part in (1..parts).map(|part| sums.offset(part * sums_len)) {
                (0..sums_len).for_each(|at| *total.at(at) = *total.at(at) + *part.at(at));
            }
        }
    }
}
