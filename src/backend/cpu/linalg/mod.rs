//! Factorisations of batches of `float32` or `float64` matrices, none of which is empty.
//!
//! Each halves its matrix until the pieces are small, so that most of the work is in matrix products.

mod singular_values;

use std::ops::Range;

use parking_lot::Mutex;
pub use singular_values::singular_values;

use super::gemm::{Matrix, Start};
use super::matmul::{PRODUCTS_PER_UNIT, matrix_of, multiply_on_threads};
use super::memory::{Ptr, Scratch};
use super::simd::{Float, Lanes, for_vectors, lanes_of, with_simd};
use super::threads;
use crate::backend::Array;
use crate::base::DType;
use crate::pointwise::real::Real;

/// The size at which halving stops.
const SMALL: usize = 16;

/// The first matrix of a batch that could not be factorised, and the row at which that showed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Failure {
    pub matrix: usize,
    pub row: usize,
}

/// Which half of a square matrix is read, and whether its diagonal is taken to be ones.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub upper: bool,
    pub unit: bool,
}

/// What the matrix of a linear system holds.
#[derive(Clone, Copy)]
pub enum System<'a> {
    Triangular(Triangle),
    /// What [`lu`] made of the matrix, or of its transpose.
    Factorised {
        swaps: &'a Array,
        transposed: bool,
    },
}

/// Evaluates the body with `$T` standing for the array's type.
macro_rules! with_float {
    ($array:expr, $T:ident => $body:expr) => {
        if $array.dtype == DType::F32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}

/// Runs `task` on the number of each matrix of `batch`, and gives the first failure.
fn for_matrices(batch: &Array, task: &(dyn Fn(usize) -> Result<(), usize> + Sync)) -> Result<(), Failure> {
    let &[.., rows, columns] = batch.shape() else { unreachable!("operations pass matrices") };
    let (first, len) = (Mutex::new(None), rows * columns);
    threads::for_ranges(batch.numel() / len, len * (rows / PRODUCTS_PER_UNIT + 8) + 256, &|mut range| {
        if let Some(failure) = range.find_map(|matrix| task(matrix).err().map(|row| Failure { matrix, row })) {
            let mut first = first.lock();
            *first = Some(failure.min(first.unwrap_or(failure)));
        }
    });
    first.into_inner().map_or(Ok(()), Err)
}

fn block<T>(matrix: Matrix<T>, rows: &Range<usize>, columns: &Range<usize>) -> Matrix<T> {
    matrix.take_rows(rows.start, rows.len()).take_columns(columns.start, columns.len())
}

/// Two parts of a range that is longer than [`SMALL`]. The first is a multiple of that, and so of whole vectors.
fn halves(range: &Range<usize>) -> [Range<usize>; 2] {
    let middle = range.start + (range.len() / 2).next_multiple_of(SMALL);
    [range.start..middle, middle..range.end]
}

/// `c -= a @ b`, where the rows of `b` and `c` are contiguous.
///
/// # Safety
/// As for [`multiply_on_threads`].
unsafe fn subtract_product<T: Float>(c: Matrix<T>, a: Matrix<T>, b: Matrix<T>) {
    let scratch = Scratch::new(b.rows * b.columns);
    let negated = Matrix::new(scratch.ptr(), b.rows, b.columns, b.columns);
    // SAFETY: loads and stores stop at the end of each row, and the scratch holds them all.
    unsafe {
        with_simd!(simd => for row in 0..b.rows {
            for_vectors!(lanes_of::<_, T>(simd), b.columns, |at, left| {
                (-Lanes::load(simd, b.at(row, at), left)).store(negated.at(row, at), left)
            })
        });
        multiply_on_threads(a, negated, c, Start::Existing);
    }
}

/// Replaces `x`, whose rows are contiguous, with `inverse(triangle) @ x`.
///
/// # Safety
/// The matrices must be valid and must not overlap, and no other thread may touch `x`.
unsafe fn substitute<T: Float>(a: Matrix<T>, triangle: Triangle, x: Matrix<T>) {
    // SAFETY: all blocks and indices lie inside the caller's matrices.
    unsafe {
        if a.rows > SMALL {
            let ([top, bottom], all) = (halves(&(0..a.rows)), &(0..x.columns));
            let (first, second) = if triangle.upper { (&bottom, &top) } else { (&top, &bottom) };
            substitute(block(a, first, first), triangle, block(x, first, all));
            subtract_product(block(x, second, all), block(a, second, first), block(x, first, all));
            return substitute(block(a, second, second), triangle, block(x, second, all));
        }
        let rows = (0..a.rows).map(move |step| if triangle.upper { a.rows - 1 - step } else { step });
        with_simd!(simd => {
            let mut solved = [Lanes::of(simd, 0.0); SMALL];
            for_vectors!(lanes_of::<_, T>(simd), x.columns, |at, left| for (step, row) in rows.clone().enumerate() {
                let mut rest = Lanes::load(simd, x.at(row, at), left);
                for (earlier, value) in rows.clone().zip(&solved[..step]) {
                    rest = Lanes::splat(simd, -*a.at(row, earlier)).mul_add(*value, rest);
                }
                solved[step] = if triangle.unit { rest } else { rest / Lanes::splat(simd, *a.at(row, row)) };
                solved[step].store(x.at(row, at), left);
            })
        })
    }
}

/// # Safety
/// The rows must be contiguous and lie inside the matrix, which no other thread may touch.
unsafe fn swap_rows<T>(matrix: Matrix<T>, first: usize, second: usize) {
    if first != second {
        // SAFETY: passed on to the caller.
        unsafe { std::ptr::swap_nonoverlapping(matrix.at(first, 0), matrix.at(second, 0), matrix.columns) }
    }
}

/// Replaces the contiguous `x` with `inverse(a) @ x`. `a`, in which one of the last two strides is 1, and the swaps,
/// as `[.., 1, n]`, have the leading dimensions of `x`.
pub fn solve(a: &Array, system: System, x: &Array) {
    // SAFETY: the matrices come from valid arrays, each task has its own of `x`, and `lu` names only rows that exist.
    let _cannot_fail = for_matrices(x, &|index| unsafe {
        with_float!(x, T => {
            let (a, x) = (matrix_of::<T>(a, index), matrix_of::<T>(x, index));
            match system {
                System::Triangular(triangle) => substitute(a, triangle, x),
                System::Factorised { swaps, transposed } => {
                    let (swaps, a) = (matrix_of::<i64>(swaps, index), if transposed { a.transposed() } else { a });
                    let swap = |row: usize| swap_rows(x, row, (*swaps.at(0, row) as usize).min(x.rows - 1));
                    (0..x.rows).filter(|_| !transposed).for_each(swap);
                    substitute(a, Triangle { upper: false, unit: !transposed }, x);
                    substitute(a, Triangle { upper: true, unit: transposed }, x);
                    (0..x.rows).rev().filter(|_| transposed).for_each(swap);
                }
            }
        });
        Ok(())
    });
}

/// Replaces the upper triangle of each contiguous matrix with the `U` for which it is `Uᵀ @ U`, and spoils the rest.
pub fn cholesky(a: &Array) -> Result<(), Failure> {
    // SAFETY: the matrices come from a valid array, and each task has its own.
    for_matrices(a, &|index| with_float!(a, T => unsafe { take_root::<T>(matrix_of(a, index)) }))
}

/// # Safety
/// The matrix must be valid, with contiguous rows, and no other thread may touch it.
unsafe fn take_root<T: Float>(a: Matrix<T>) -> Result<(), usize> {
    // SAFETY: all blocks and indices lie inside the matrix.
    unsafe {
        if a.rows > SMALL {
            let [top, bottom] = &halves(&(0..a.rows));
            let (corner, side, rest) = (block(a, top, top), block(a, top, bottom), block(a, bottom, bottom));
            take_root(corner)?;
            substitute(corner.transposed(), Triangle { upper: false, unit: false }, side);
            subtract_product(rest, side.transposed(), side);
            return take_root(rest).map_err(|row| bottom.start + row);
        }
        for row in 0..a.rows {
            let reduced = |column| (0..row).fold(*a.at(row, column), |rest, k| rest - *a.at(k, row) * *a.at(k, column));
            let square = Some(reduced(row).cast::<f64>()).filter(|&square| square > 0.0).ok_or(row)?;
            let root = T::from_f64(square.sqrt());
            *a.at(row, row) = root;
            (row + 1..a.rows).for_each(|column| *a.at(row, column) = reduced(column) / root);
        }
        Ok(())
    }
}

/// Replaces each contiguous matrix with its `U`, and below that its `L` without the diagonal of ones. `L @ U` is the
/// matrix after each row in turn has changed places with the one that the `int64` `swaps` name.
///
/// A singular matrix is factorised too, and has a zero on the diagonal.
pub fn lu(a: &Array, swaps: &Array) {
    let size = a.shape()[a.shape().len() - 1];
    let _cannot_fail = for_matrices(a, &|index| {
        // SAFETY: the matrices come from a valid array, and each task has its own, with their swaps.
        with_float!(a, T => unsafe { eliminate::<T>(matrix_of(a, index), &(0..size), swaps.ptr().offset(index * size)) });
        Ok(())
    });
}

/// Factorises some columns, from the diagonal down. Those before them have been subtracted from them already.
///
/// # Safety
/// As for [`take_root`]. `swaps` must have room for each row.
unsafe fn eliminate<T: Float>(a: Matrix<T>, columns: &Range<usize>, swaps: Ptr<i64>) {
    // SAFETY: all blocks and indices lie inside the matrix.
    unsafe {
        if columns.len() > SMALL {
            let [left, right] = &halves(columns);
            let (side, below) = (block(a, left, right), &(right.start..a.rows));
            eliminate(a, left, swaps);
            substitute(block(a, left, left), Triangle { upper: false, unit: true }, side);
            subtract_product(block(a, below, right), block(a, below, left), side);
            return eliminate(a, right, swaps);
        }
        // In a copy the columns are contiguous.
        let (first, panel) = (columns.start, block(a, &(columns.start..a.rows), columns));
        let mut copy = vec![T::default(); panel.rows * panel.columns];
        let cells = || (0..panel.rows).flat_map(|row| (0..panel.columns).map(move |column| (row, column)));
        cells().for_each(|(row, column)| copy[column * panel.rows + row] = *panel.at(row, column));
        for step in 0..panel.columns {
            let pivot = eliminate_column(&mut copy, panel.rows, step);
            *swaps.at(first + step) = (first + pivot) as i64;
            swap_rows(a, first + step, first + pivot);
        }
        cells().for_each(|(row, column)| *panel.at(row, column) = copy[column * panel.rows + row]);
    }
}

/// One step of Gaussian elimination on contiguous columns. Returns the row that it took its pivot from.
fn eliminate_column<T: Float>(columns: &mut [T], height: usize, step: usize) -> usize {
    let sizes = columns[step * height..][..height].iter().map(|x| x.cast::<f64>().abs()).enumerate().skip(step);
    let (row, _) = sizes.reduce(|best, next| if next.1 > best.1 { next } else { best }).expect("a row is left");
    columns.chunks_exact_mut(height).for_each(|column| column.swap(step, row));
    let (own, later) = columns[step * height..].split_at_mut(height);
    let (pivot, factors) = (own[step], &mut own[step + 1..]);
    if pivot != T::default() {
        with_simd!(_ => {
            factors.iter_mut().for_each(|factor| *factor /= pivot);
            for column in later.chunks_exact_mut(height) {
                let top = column[step];
                column[step + 1..].iter_mut().zip(&*factors).for_each(|(x, &factor)| *x -= factor * top);
            }
        });
    }
    row
}
