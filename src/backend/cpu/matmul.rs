//! Shares matrix products out among threads.

use super::gemm::{self, Matrix, Start, TILE_ROWS, pairs};
use super::memory::Ptr;
use super::parts::{add_parts_in_pieces, sum_parts};
use super::simd::{Float, lanes, with_simd};
use super::threads::{self, GRAIN};
use crate::backend::Array;
use crate::base::{DType, Result};

/// Multiply-adds in one unit of [`GRAIN`].
pub const PRODUCTS_PER_UNIT: usize = 12;

/// Matrix number `index` of `[.., rows, columns]`.
pub fn matrix_of<T>(array: &Array, mut index: usize) -> Matrix<T> {
    let mut dims = array.layout.dims().rev();
    let ((columns, column_stride), (rows, row_stride)) =
        dims.next().zip(dims.next()).expect("operations pass matrices");
    let mut start = array.ptr::<T>();
    for (size, stride) in dims {
        (start, index) = (start.offset(index % size * stride), index / size);
    }
    Matrix {
        column_stride: if columns == 1 { 1 } else { column_stride },
        ..Matrix::new(start, rows, columns, row_stride)
    }
}

pub fn matmul(a: &Array, b: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
    let wide = if out.dtype.is_float() { out.dtype.widened() } else { DType::I64 };
    if wide != out.dtype {
        let result = Array::empty(out.shape(), wide, out.device())?;
        let (bias, last) = (bias.map(|bias| bias.cast(wide)).transpose()?, out.shape().len() - 1);
        // Without the instruction, pairs still spare a few rows the widening of a large matrix.
        let is_thin = a.shape()[last - 1] <= 16 && b.strides()[last - 1] == 1;
        if out.dtype == DType::BF16 && a.shape()[last].is_multiple_of(2) && (is_thin || *pairs::HAS_INSTRUCTION) {
            multiply_pairs(a, b, bias.as_ref(), &result)?;
        } else {
            matmul(&a.cast(wide)?, &b.cast(wide)?, bias.as_ref(), &result)?;
        }
        return out.assign(&result);
    }
    // Kernels want one dimension of each matrix to be contiguous.
    let is_spread = |array: &Array| array.layout.dims().rev().take(2).all(|(size, stride)| size > 1 && stride > 1);
    if is_spread(a) || is_spread(b) {
        let [a, b] = [a, b].map(|array| if is_spread(array) { array.contiguous() } else { Ok(array.clone()) });
        return matmul(&a?, &b?, bias, out);
    }
    match wide {
        DType::F32 => floats::<f32>(a, b, bias, out, false),
        DType::F64 => floats::<f64>(a, b, bias, out, false),
        _ => integers(a, &b.contiguous()?, bias, out),
    }
    Ok(())
}

/// The `float32` product of `bfloat16` matrices whose shared dimension is even.
pub fn multiply_pairs(a: &Array, b: &Array, bias: Option<&Array>, out: &Array) -> Result<()> {
    let last = out.shape().len() - 1;
    floats::<f32>(&pairs::paired(a, last)?, &pairs::paired(b, last - 1)?, bias, out, true);
    Ok(())
}

fn floats<T: Float>(a: &Array, b: &Array, bias: Option<&Array>, out: &Array, is_paired: bool) {
    let bias = bias.map(Array::ptr::<T>);
    let start = bias.map_or(Start::Zero, Start::ColumnBias);
    let product = |index: usize| [a, b, out].map(|array| Matrix { is_paired, ..matrix_of(array, index) });
    let ([left, right, result], leading) = (product(0), &out.shape()[..out.shape().len() - 2]);
    let (count, threads) = (leading.iter().product::<usize>(), threads::num_threads());
    let parts = if count == 1 { parts_of_sum(left, result) } else { 1 };
    if parts > 1 {
        // Each part has its share of the threads, or all of them in turn if they do not divide evenly.
        let shares = if threads.is_multiple_of(parts) || parts > threads { threads.div_ceil(parts) } else { threads };
        let blocks = Blocks::of(result, left.columns / parts, if result.columns == 1 { 1 } else { shares });
        let sum_part = |index: usize, block: usize, sum: Ptr<T>| {
            let terms = threads::part(left.columns, parts, index);
            let (a, b) = (left.take_columns(terms.start, terms.len()), right.take_rows(terms.start, terms.len()));
            let start = if index == 0 { start } else { Start::Zero };
            // SAFETY: these are parts of valid matrices, and each task has its own block of its own sum.
            unsafe {
                let sum = Matrix { start: sum, ..result };
                if blocks.count == 1 {
                    multiply_on_threads(a, b, sum, start)
                } else {
                    blocks.multiply(block, a, b, sum, start)
                }
            }
        };
        let len = result.rows * result.columns;
        // SAFETY: the result is contiguous, and the blocks cover it.
        return unsafe { add_parts_in_pieces(parts, blocks.count, len, result.start, &sum_part) };
    }
    let is_tiny =
        !is_paired && right.column_stride == 1 && right.columns <= lanes::<T>() && left.rows * left.columns <= 256;
    if !is_tiny && (count == 1 || (count <= 4 * threads && !count.is_multiple_of(threads))) {
        let products = std::iter::once([left, right, result]).chain((1..count).map(product));
        // SAFETY: the matrices come from valid arrays, and each result belongs to one call.
        return products.for_each(|[a, b, c]| unsafe { multiply_on_threads(a, b, c, start) });
    }
    let cost = left.rows * left.columns * right.columns / PRODUCTS_PER_UNIT + (a.numel() + b.numel()) / count + 64;
    // Stepping along the last leading dimension spares small matrices the divisions that find each.
    let size = leading.last().copied().unwrap_or(1);
    let steps = [a, b, out].map(|array| array.strides()[leading.len().saturating_sub(1)]);
    threads::for_ranges(count, cost, &|range| {
        for line in range.start / size..range.end.div_ceil(size) {
            let ([a, b, c], first) = (product(line * size), line * size);
            let moved = |matrix: Matrix<T>, by: usize| Matrix { start: matrix.start.offset(by), ..matrix };
            let indices = range.start.saturating_sub(first)..size.min(range.end - first);
            let products =
                indices.map(|at| [moved(a, at * steps[0]), moved(b, at * steps[1]), moved(c, at * steps[2])]);
            // SAFETY: as above.
            unsafe {
                if is_tiny {
                    with_simd!(simd => for matrices in products {
                        gemm::multiply_tiny(simd, matrices, bias);
                    })
                } else {
                    products.for_each(|[a, b, c]| multiply_on_threads(a, b, c, start))
                }
            }
        }
    });
}

/// `gemm::multiply`, with the result cut into blocks for the threads that are free.
///
/// # Safety
/// As for `gemm::multiply`.
pub unsafe fn multiply_on_threads<T: Float>(a: Matrix<T>, b: Matrix<T>, c: Matrix<T>, start: Start<T>) {
    if c.columns == 1 && c.rows > 1 && c.row_stride == 1 {
        // A column is better computed as a row.
        let start = match start {
            Start::ColumnBias(bias) => Start::RowBias(bias),
            Start::RowBias(bias) => Start::ColumnBias(bias),
            other => other,
        };
        // SAFETY: the same elements, transposed.
        return unsafe {
            multiply_on_threads(b.transposed(), a.transposed(), Matrix::new(c.start, 1, c.rows, c.rows), start)
        };
    }
    let blocks = Blocks::of(c, a.columns, threads::num_threads());
    if blocks.count == 1 {
        // SAFETY: passed on to the caller.
        return unsafe { gemm::multiply(a, b, c, start) };
    }
    // SAFETY: each task has its own block of the result.
    threads::for_each(blocks.count, &|block| unsafe { blocks.multiply(block, a, b, c, start) });
}

/// How many parts the sums of `c = a @ b` are cut into, to be added afterwards.
fn parts_of_sum<T>(a: Matrix<T>, c: Matrix<T>) -> usize {
    let (len, depth) = (c.rows * c.columns, a.columns);
    if c.rows == 1 || depth < 512 {
        return 1;
    }
    // A small result cannot be shared out well, so its long sums are.
    if len <= 128 * 128 && depth >= 1024 {
        return sum_parts((depth / 512).min(len * depth / PRODUCTS_PER_UNIT / GRAIN), len);
    }
    // A weight's gradient sums over a batch, each half of which lies in the caches of half of the cores.
    let sums_over_rows = a.row_stride == 1 && c.columns > 1 && depth * (c.rows + c.columns) >= 4 * len;
    if sums_over_rows { sum_parts((len * depth / PRODUCTS_PER_UNIT / GRAIN).min(2), len) } else { 1 }
}

/// A result cut into blocks for threads.
struct Blocks {
    rows: usize,
    columns: usize,
    count: usize,
}

impl Blocks {
    #[inline]
    fn of<T: Float>(c: Matrix<T>, depth: usize, threads: usize) -> Self {
        // Each block packs its own columns of `b`, which costs about as much as this many more rows.
        const PACKING_ROWS: usize = 16;
        // Other operations share out rows, so a block with all of them fetches half of `a` from another core's cache.
        const SHARING_COLUMNS: usize = 48;
        let tasks = ((c.rows / PRODUCTS_PER_UNIT + 1) * c.columns * depth / GRAIN).min(threads);
        if tasks < 2 || threads::is_busy() {
            return Self { rows: c.rows, columns: c.columns, count: 1 };
        }
        let width = gemm::panel_width::<T>();
        let (groups, panels) = (c.rows.div_ceil(4 * TILE_ROWS), c.columns.div_ceil(width));
        let block = |down: usize| {
            (c.rows.div_ceil(down.min(groups)).next_multiple_of(TILE_ROWS), panels.div_ceil(tasks / down) * width)
        };
        let time = |&(rows, columns): &(usize, usize)| {
            (rows.min(c.rows) + PACKING_ROWS) * (columns.min(c.columns) + SHARING_COLUMNS)
        };
        let (rows, columns) = (1..=tasks).map(block).min_by_key(time).expect("there is a task");
        Self { rows, columns, count: c.rows.div_ceil(rows) * c.columns.div_ceil(columns) }
    }

    /// One block of `c = start + a @ b`.
    ///
    /// # Safety
    /// As for `gemm::multiply`, for that block.
    unsafe fn multiply<T: Float>(&self, block: usize, a: Matrix<T>, b: Matrix<T>, c: Matrix<T>, start: Start<T>) {
        let across = c.columns.div_ceil(self.columns);
        let (row, column) = (block / across * self.rows, block % across * self.columns);
        let (a, b) = (a.take_rows(row, self.rows), b.take_columns(column, self.columns));
        let part = c.take_rows(row, self.rows).take_columns(column, self.columns);
        // SAFETY: passed on to the caller.
        unsafe { gemm::multiply_part(a, b, part, start.moved_to(row, column), c.rows) }
    }
}

fn integers(a: &Array, b: &Array, bias: Option<&Array>, out: &Array) {
    let (bias, shape) = (bias.map(Array::ptr::<i64>), matrix_of::<i64>(out, 0));
    let depth = a.shape()[a.shape().len() - 1];
    threads::for_ranges(out.numel() / shape.columns, shape.columns * depth, &|range| {
        for (index, row) in range.map(|line| (line / shape.rows, line % shape.rows)) {
            let [a, b, c] = [a, b, out].map(|array| matrix_of::<i64>(array, index));
            let to = Ptr(c.at(row, 0));
            // SAFETY: every index is inside its matrix, and each task has its own rows of the result.
            unsafe {
                (0..c.columns).for_each(|column| *to.at(column) = bias.map_or(0, |bias| *bias.at(column)));
                for k in 0..depth {
                    let (left, right) = (*a.at(row, k), Ptr(b.at(k, 0)));
                    (0..c.columns).for_each(|column| {
                        *to.at(column) = (*to.at(column)).wrapping_add(left.wrapping_mul(*right.at(column)))
                    });
                }
            }
        }
    });
}
