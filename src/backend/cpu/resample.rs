//! Weighted sums of a few slices along one dimension.

use super::memory::opaque_count;
use super::simd::{Float, Lanes, for_vectors, lanes_of, with_simd};
use super::threads;
use crate::backend::Array;
use crate::pointwise::real::Real;

pub fn resample<T: Float>(input: &Array, places: &Array, weights: &Array, out: &Array) {
    let (&[outer, len, inner], &[taps, cells]) = (input.shape(), places.shape()) else {
        unreachable!("the operation passes these ranks")
    };
    let (from, places, weights, to) = (input.ptr::<T>(), places.ptr::<i64>(), weights.ptr::<T>(), out.ptr::<T>());
    // SAFETY: callers stay inside `[taps, cells]`. The places were checked, and `min` holds even if a thread changes them.
    let tap_at = move |at: usize| unsafe { ((*places.at(at) as usize).min(len - 1), *weights.at(at)) };
    threads::for_ranges(outer * cells, taps * (inner + 2), &|range| {
        for line in range.start / cells..range.end.div_ceil(cells) {
            let (from, to) = (from.offset(line * len * inner), to.offset(line * cells * inner));
            let own = range.start.saturating_sub(line * cells)..cells.min(range.end - line * cells);
            // SAFETY: places are below `len`, loads and stores stop at `inner`, and the task has its own cells.
            unsafe {
                if inner > 1 {
                    with_simd!(simd => for cell in own {
                        for_vectors!(lanes_of::<_, T>(simd), inner, |at, left| {
                            let mut sum = Lanes::of(simd, -0.0);
                            for (place, weight) in (0..taps).map(|tap| tap_at(tap * cells + cell)) {
                                let value = Lanes::load(simd, from.at(place * inner + at), left);
                                sum = value.mul_add(Lanes::splat(simd, weight), sum);
                            }
                            sum.store(to.at(cell * inner + at), left);
                        })
                    });
                    continue;
                }
                let term = move |at: usize| *from.at(opaque_count(tap_at(at).0)) * tap_at(at).1;
                own.clone().for_each(|cell| *to.at(cell) = term(cell));
                (1..taps).for_each(|tap| own.clone().for_each(|cell| *to.at(cell) += term(tap * cells + cell)));
            }
        }
    });
}
