//! Long sums into a small result, cut into parts that threads share. The sizes alone decide the cuts.

use super::memory::{Ptr, Scratch};
use super::simd::{Float, Lanes, for_vectors, lanes_of, with_simd};
use super::threads;

/// How many parts a result of `len` elements is summed in, if it may have `most`.
pub fn sum_parts(most: usize, len: usize) -> usize {
    const MOST_ELEMENTS: usize = 1 << 20;
    1 << most.min(MOST_ELEMENTS / len).clamp(1, 64).ilog2()
}

/// Sets the `len` elements of `out` to the sum of what `task` writes for each part, added in order.
///
/// # Safety
/// `out` must be writable, and each call of `task` must set all `len` elements.
pub unsafe fn add_parts<T: Float>(parts: usize, len: usize, out: Ptr<T>, task: &(dyn Fn(usize, Ptr<T>) + Sync)) {
    if parts == 1 {
        return task(0, out);
    }
    // SAFETY: passed on to the caller.
    unsafe { add_parts_in_pieces(parts, 1, len, out, &|part, _, sum| task(part, sum)) }
}

/// [`add_parts`] for two parts or more, where each takes several tasks: `task(part, piece, sum)`.
///
/// # Safety
/// `out` must be writable, and the pieces of a part must together set all `len` elements.
pub unsafe fn add_parts_in_pieces<T: Float>(
    parts: usize,
    pieces: usize,
    len: usize,
    out: Ptr<T>,
    task: &(dyn Fn(usize, usize, Ptr<T>) + Sync),
) {
    let scratch = Scratch::<T>::new((parts - 1) * len);
    let others = scratch.ptr();
    threads::for_each(parts * pieces, &|index| {
        let part = index / pieces;
        task(part, index % pieces, if part == 0 { out } else { others.offset((part - 1) * len) })
    });
    threads::for_ranges(len, parts, &|range| {
        // SAFETY: every part has been set, and each task has its own range of `out`.
        with_simd!(simd => for_vectors!(lanes_of::<_, T>(simd), range.len(), |at, left| unsafe {
            let mut sum = Lanes::load(simd, out.at(range.start + at), left);
            for part in 0..parts - 1 {
                sum = sum + Lanes::load(simd, others.at(part * len + range.start + at), left);
            }
            sum.store(out.at(range.start + at), left);
        }))
    });
}
