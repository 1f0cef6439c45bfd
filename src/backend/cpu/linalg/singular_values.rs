//! Singular values in `float64`: reflections leave two diagonals, whose values are then found by bisection.

use std::ops::Range;

use super::super::gemm::Matrix;
use super::super::matmul::matrix_of;
use super::super::memory::Ptr;
use super::super::parts::add_parts;
use super::super::simd::{Lanes, Simd, lanes_of, with_simd};
use super::super::threads;
use super::{Failure, for_matrices};
use crate::backend::Array;
use crate::base::{DType, Result};
use crate::pointwise::real::Real;

/// Rows are padded with zeros to a multiple of the widest vector.
const WHOLE: usize = 8;
/// This many values are sought together, so that their divisions overlap.
const TOGETHER: usize = 16;

/// Sets the `float64` `out` to the singular values of matrices that are not taller than wide, in descending order and
/// as precise as their dtype needs. A matrix that is not finite fails.
pub fn singular_values(input: &Array, out: &Array) -> Result<std::result::Result<(), Failure>> {
    let (mut shape, last) = (input.layout.shape.clone(), input.shape().len() - 1);
    shape[last] = shape[last].next_multiple_of(WHOLE);
    let work = Array::empty(&shape, DType::F64, input.device())?;
    work.fill(0)?;
    work.narrowed(last, 0..input.shape()[last]).assign(input)?;
    let spare_bits = if input.dtype == DType::F32 { 22 } else { 0 };
    Ok(for_matrices(&work, &|index| {
        let matrix = matrix_of::<f64>(&work, index);
        // SAFETY: the array is contiguous, and each task has its own matrices.
        let elements = unsafe { std::slice::from_raw_parts_mut(matrix.start.0, matrix.rows * matrix.columns) };
        // Scaling by a power of two is exact, and keeps squares from overflowing. The bits of sizes order as they do.
        let largest = f64::from_bits(elements.iter().map(|x| x.abs().to_bits()).max().unwrap_or(0));
        if !largest.is_finite() {
            return Err(0);
        }
        let scale = largest.log2().floor().clamp(-1000.0, 1000.0).exp2();
        elements.iter_mut().for_each(|x| *x *= scale.recip());
        let squares = bidiagonalise(elements, matrix.columns);
        let (count, values) = (matrix.rows, out.ptr::<f64>().offset(index * matrix.rows));
        threads::for_ranges(count.div_ceil(TOGETHER), 2048 * count, &|chunks| {
            for first in chunks.map(|chunk| chunk * TOGETHER) {
                for (rank, square) in (first..count).zip(bisect(&squares, first, spare_bits)) {
                    // SAFETY: the output is contiguous, and each task has its own values of this matrix.
                    unsafe { *values.at(rank) = square.sqrt() * scale };
                }
            }
        });
        Ok(())
    }))
}

/// The reflection `I - factor * v @ vᵀ` that takes a vector to `image` times the first axis.
struct Reflection {
    squared_length: f64,
    image: f64,
    factor: f64,
}

impl Reflection {
    /// Replaces the vector with `v`.
    fn of(vector: &mut [f64]) -> Self {
        let squared_length: f64 = vector.iter().map(|x| x * x).sum();
        let image = -squared_length.sqrt().copysign(vector[0]);
        vector[0] -= image;
        // A vector this short is nothing beside the largest element, and stays as it is.
        let factor = if squared_length < 1e-290 { 0.0 } else { -(image * vector[0]).recip() };
        Self { squared_length, image, factor }
    }
}

/// The rows below one step, from the vector that holds its column.
#[derive(Clone, Copy)]
struct Pass<'a> {
    rows: Matrix<f64>,
    /// Row `i` is owed `-left[i] * owed`. Afterwards this is its element in the step's column.
    left: Ptr<f64>,
    owed: &'a [f64],
    /// The reflection from the right.
    right: &'a [f64],
    factor: f64,
    /// The step's column.
    leading: usize,
}

impl Pass<'_> {
    /// Updates some rows, and sets `mixed` to the sum of each times its leading element.
    ///
    /// # Safety
    /// The rows must belong to the calling task. They, `owed`, `right` and `mixed` must be the same whole vectors long.
    unsafe fn run(self, rows: Range<usize>, mixed: Ptr<f64>) {
        let rest = rows.end - rows.len() % 4;
        // SAFETY: passed on to the caller.
        with_simd!(simd => unsafe {
            mixed.0.write_bytes(0, self.right.len());
            for first in (rows.start..rest).step_by(4) {
                self.update::<_, 4>(simd, first, mixed);
            }
            for row in rest..rows.end {
                self.update::<_, 1>(simd, row, mixed);
            }
        })
    }

    /// # Safety
    /// As for [`Pass::run`].
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Constant indices let the arrays live in registers.
    unsafe fn update<S: Simd, const ROWS: usize>(self, simd: S, first: usize, mixed: Ptr<f64>) {
        let (Self { owed, right, leading, .. }, lanes) = (self, lanes_of::<S, f64>(simd));
        let rows: [*mut f64; ROWS] = std::array::from_fn(|row| self.rows.at(first + row, 0));
        let [mut shares, mut dots, mut leads] = [[Lanes::<S, f64>::of(simd, 0.0); ROWS]; 3];
        // SAFETY: passed on to the caller.
        unsafe {
            for row in 0..ROWS {
                shares[row] = Lanes::of(simd, -*self.left.at(first + row));
            }
            for at in (0..right.len()).step_by(lanes) {
                let owed = Lanes::load(simd, owed.as_ptr().add(at), lanes);
                let right = Lanes::load(simd, right.as_ptr().add(at), lanes);
                for row in 0..ROWS {
                    let x = shares[row].mul_add(owed, Lanes::load(simd, rows[row].add(at), lanes));
                    x.store(rows[row].add(at), lanes);
                    dots[row] = x.mul_add(right, dots[row]);
                }
            }
            for row in 0..ROWS {
                let along = -self.factor * dots[row].sum();
                let lead = *rows[row].add(leading) + along * right[leading];
                (shares[row], leads[row]) = (Lanes::of(simd, along), Lanes::of(simd, lead));
                *self.left.at(first + row) = lead;
            }
            for at in (0..right.len()).step_by(lanes) {
                let right = Lanes::load(simd, right.as_ptr().add(at), lanes);
                let mut sum = Lanes::load(simd, mixed.at(at), lanes);
                for row in 0..ROWS {
                    let x = shares[row].mul_add(right, Lanes::load(simd, rows[row].add(at), lanes));
                    x.store(rows[row].add(at), lanes);
                    sum = leads[row].mul_add(x, sum);
                }
                sum.store(mixed.at(at), lanes);
            }
        }
    }
}

/// The squares of each element of the diagonal, and of the one below it, after reflections from both sides.
///
/// Each step is one pass over the rows, in which they also get what the last reflection from the left owes them.
fn bidiagonalise(elements: &mut [f64], width: usize) -> Vec<[f64; 2]> {
    let height = elements.len() / width;
    let (mut left, mut owed, mut mixed) = (vec![0.0; height], vec![0.0; width], vec![0.0; width]);
    let mut squares = vec![[0.0; 2]; height];
    for step in 0..height {
        let (right, below) = elements[step * width..].split_at_mut(width);
        right.iter_mut().zip(&owed).for_each(|(x, owed)| *x -= left[step] * owed);
        right[..step].fill(0.0);
        let across = Reflection::of(&mut right[step..]);
        squares[step][0] = across.squared_length;
        let left = &mut left[step + 1..];
        if left.is_empty() {
            break;
        }
        let first = step / WHOLE * WHOLE;
        let rows = Matrix::new(Ptr(below.as_mut_ptr()), left.len(), width, width).take_columns(first, width);
        let pass = Pass {
            rows,
            left: Ptr(left.as_mut_ptr()),
            owed: &owed[first..],
            right: &right[first..],
            factor: across.factor,
            leading: step - first,
        };
        let parts = threads::fixed_parts(rows.rows, 2 * rows.columns);
        // SAFETY: each part has its own rows, and sets all of its sum. Everything is as long as the rows from `first`.
        unsafe {
            add_parts(parts, rows.columns, Ptr(mixed[first..].as_mut_ptr()), &|part, mixed| {
                pass.run(threads::part(rows.rows, parts, part), mixed)
            })
        };
        let down = Reflection::of(left);
        squares[step][1] = down.squared_length;
        owed[step] = 0.0;
        for column in step + 1..width {
            owed[column] = down.factor * (mixed[column] - down.image * below[column]);
        }
    }
    squares
}

/// The squares of the singular values that have `first` or a few more above them, settled a bit at a time.
///
/// As many values lie below a guess as `B @ Bᵀ - guess` has negative pivots, which the differential recurrence of
/// Rutishauser gives without forming the product.
fn bisect(squares: &[[f64; 2]], first: usize, spare_bits: u32) -> [f64; TOGETHER] {
    with_simd!(_ => {
        let mut found = [0.0f64; TOGETHER];
        for bit in (spare_bits..63).rev() {
            let guesses = found.map(|known| f64::from_bits(known.to_bits() | 1 << bit));
            let (mut shifts, mut above) = (guesses.map(|guess| -guess), [0; TOGETHER]);
            for &[diagonal, beside] in squares {
                for ((shift, above), guess) in shifts.iter_mut().zip(&mut above).zip(guesses) {
                    let pivot = diagonal + *shift;
                    let pivot = if pivot == 0.0 { shift.abs() * f64::EPSILON + f64::MIN_POSITIVE } else { pivot };
                    *above += usize::from(pivot > 0.0);
                    *shift = *shift / pivot * beside - guess;
                }
            }
            for (rank, known) in found.iter_mut().enumerate() {
                *known = if above[rank] > first + rank { guesses[rank] } else { *known };
            }
        }
        found
    })
}
