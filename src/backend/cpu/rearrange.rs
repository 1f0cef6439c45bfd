//! Copies that go a stretch of a row at a time: flips, rolls, padding and triangles.

use smallvec::SmallVec;

use super::memory::{Ptr, with_bits};
use super::simd::with_simd;
use super::threads;
use crate::backend::{Array, Runs};

/// Copies `len` elements that lie `step` apart to where they have no gaps.
///
/// # Safety
/// They must be readable, and `to` must have room for them.
#[inline(always)]
unsafe fn copy_run<T: Copy>(from: *const T, step: isize, to: *mut T, len: usize) {
    // SAFETY: passed on to the caller.
    let copy = |step: isize| (0..len).for_each(|at| unsafe { *to.add(at) = *from.offset(at as isize * step) });
    // A known step lets the compiler use vectors.
    match step {
        1 => copy(1),
        -1 => copy(-1),
        _ => copy(step),
    }
}

/// One dimension of a rearrangement, with its stride in the input and in the output.
#[derive(Clone)]
struct Axis {
    runs: Runs,
    from: usize,
    to: usize,
}

/// At least two axes. Neighbours that stay as they are become one where they can.
fn axes_of(input: &Array, runs: &[Runs], out: &Array) -> SmallVec<[Axis; 4]> {
    let (mut axes, mut whole_before) = (SmallVec::<[Axis; 4]>::new(), None);
    for ((runs, (size, from)), &to) in runs.iter().zip(input.layout.dims()).zip(out.strides()) {
        let whole = runs.is_whole(size).then_some(size);
        match (axes.last_mut(), whole_before, whole) {
            (_, _, Some(1)) => {}
            (Some(last), Some(before), Some(size)) if last.from == size * from => {
                (*last, whole_before) = (Axis { runs: Runs::whole(before * size), from, to }, Some(before * size));
            }
            _ => {
                axes.push(Axis { runs: runs.clone(), from, to });
                whole_before = whole;
            }
        }
    }
    while axes.len() < 2 {
        axes.insert(0, Axis { runs: Runs::whole(1), from: 0, to: 0 });
    }
    axes
}

/// # Safety
/// The axes must stay inside both arrays, and no other thread may touch that part of the output.
unsafe fn copy_axes<T: Copy>(axes: &[Axis], from: Ptr<T>, to: Ptr<T>) {
    let (outer, inner) = axes.split_first().expect("there are two axes");
    // SAFETY: passed on to the caller.
    unsafe {
        if let [columns] = inner {
            return copy_rows(outer, columns, from, to);
        }
        for (place, index) in outer.runs.indices().enumerate() {
            copy_axes(inner, from.offset(index * outer.from), to.offset(place * outer.to));
        }
    }
}

/// # Safety
/// As for [`copy_axes`]. The columns have no gaps in the output.
unsafe fn copy_rows<T: Copy>(rows: &Axis, columns: &Axis, from: Ptr<T>, to: Ptr<T>) {
    /// Each run is copied for this many rows together, which stay in the cache for the next.
    const BAND: usize = 32;
    with_simd!(_ => for (top, band) in rows.runs.placed() {
        let (down, width) = (band.step * rows.from as isize, rows.to);
        for first in (0..band.len).step_by(BAND) {
            let (from, to) = (from.offset(band.index(first) * rows.from), to.offset((top + first) * width));
            for (place, run) in columns.runs.placed() {
                let (from, to, across) = (from.at(run.start * columns.from), to.at(place), run.step * columns.from as isize);
                let lines = (0..BAND.min(band.len - first)).map(|row| (from.wrapping_offset(row as isize * down), to.wrapping_add(row * width)));
                // SAFETY: passed on to the caller.
                unsafe {
                    if run.len > 4 {
                        for (from, to) in lines {
                            copy_run(from, across, to, run.len);
                        }
                    } else {
                        for at in 0..run.len {
                            lines.clone().for_each(|(from, to)| *to.add(at) = *from.offset(at as isize * across));
                        }
                    }
                }
            }
        }
    })
}

pub fn rearrange(input: &Array, runs: &[Runs], out: &Array) {
    let axes = axes_of(input, runs, out);
    // Tasks share out the outermost axis that is long enough, or else the longest.
    let (shared, axis) = axes.iter().enumerate().rev().max_by_key(|(_, axis)| axis.runs.count().min(32)).expect("two");
    let count = axis.runs.count();
    threads::for_ranges(count, out.numel() / count, &|range| {
        let (mut axes, offset) = (axes.clone(), range.start * axis.to);
        axes[shared].runs = axis.runs.cropped(range);
        // SAFETY: the runs lie inside the input, and each task has its own slices of the output.
        with_bits!(out.dtype, T => unsafe { copy_axes(&axes, input.ptr::<T>(), out.ptr().offset(offset)) })
    });
}

pub fn triangle(input: &Array, upper: bool, diagonal: i64, out: &Array) {
    let (&[count, rows, columns], &[apart, down, across]) = (input.shape(), input.strides()) else {
        unreachable!("the operation passes a batch of matrices")
    };
    threads::for_ranges(count * rows, columns, &|lines| {
        with_bits!(out.dtype, T => {
            let (from, to) = (input.ptr::<T>(), out.ptr::<T>());
            with_simd!(_ => for line in lines {
                let (matrix, row) = (line / rows, line % rows);
                let edge = (row as i64 + i64::from(!upper)).saturating_add(diagonal).clamp(0, columns as i64) as usize;
                let (kept, zeroed) = if upper { (edge..columns, 0..edge) } else { (0..edge, edge..columns) };
                let (from, to) = (from.offset(matrix * apart + row * down), to.offset(line * columns));
                // SAFETY: both ranges lie inside the row, which belongs to this task.
                unsafe {
                    copy_run(from.at(kept.start * across), across as isize, to.at(kept.start), kept.len());
                    to.at(zeroed.start).write_bytes(0, zeroed.len());
                }
            })
        })
    });
}
