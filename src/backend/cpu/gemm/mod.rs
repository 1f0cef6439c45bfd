//! Matrix products on one thread.
//!
//! The kernel keeps a tile of the result in registers, broadcasts elements of the left matrix from where they lie, and
//! streams panels of the right one, which is packed once into the second-level cache.

pub mod dots;
pub mod pairs;
#[cfg(test)]
mod tests;

use self::pairs::{NATIVE, PLAIN, UNPACKED, add_product};
use super::memory::{Ptr, Scratch, opaque, opaque_count};
use super::simd::{Float, Lanes, Simd, for_vectors, lanes, lanes_of, prefetch, prefetch_run, unrolled, with_simd};
use crate::pointwise::real::Real;

/// Rows of the result in one tile of registers.
pub const TILE_ROWS: usize = 6;
/// Rows of a transposed left matrix that are packed together: a whole number of tiles and of cache lines.
const PACKED_ROWS: usize = 48;
/// The bytes in a row of a packed block that is as deep as it may be. Its depth fixes the order of additions.
const BLOCK_ROW_BYTES: usize = 1024;
/// Packing asks for memory this many rows ahead, since a prefetcher does not follow long strides.
const ROWS_AHEAD: usize = 8;
/// The deepest block for dot products.
const DOTS_DEPTH: usize = 2048;
/// Up to this many rows on the left do not repay the packing of a shallow block on the right.
const FEW_ROWS: usize = 64;
/// The depth of such a block.
const STREAMED_DEPTH: usize = 32;

/// The size of a packed block of the right matrix. Processors with wider vectors have a larger second-level cache.
fn block_bytes() -> usize {
    if lanes::<f32>() == 16 { 512 << 10 } else { 256 << 10 }
}

/// A strided matrix.
pub struct Matrix<T> {
    pub start: Ptr<T>,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
    /// Whether each element is two `bfloat16`s: see [`pairs`]. The left matrix of a product decides.
    pub is_paired: bool,
}

impl<T> Clone for Matrix<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Matrix<T> {}

impl<T> Matrix<T> {
    /// A matrix whose rows are contiguous.
    #[inline(always)]
    pub fn new(start: Ptr<T>, rows: usize, columns: usize, row_stride: usize) -> Self {
        Self { start, rows, columns, row_stride, column_stride: 1, is_paired: false }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        self.start.at(row * self.row_stride + column * self.column_stride)
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    /// Up to `count` rows from `first`.
    #[inline(always)]
    pub fn take_rows(self, first: usize, count: usize) -> Self {
        Self { start: Ptr(self.at(first, 0)), rows: count.min(self.rows - first), ..self }
    }

    /// Up to `count` columns from `first`.
    #[inline(always)]
    pub fn take_columns(self, first: usize, count: usize) -> Self {
        self.transposed().take_rows(first, count).transposed()
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Start<T> {
    Zero,
    /// What the result already holds.
    Existing,
    /// A value for each column.
    ColumnBias(Ptr<T>),
    /// A value for each row.
    RowBias(Ptr<T>),
}

impl<T> Start<T> {
    /// The same for the part of the result that begins at this cell.
    #[inline(always)]
    pub fn moved_to(self, row: usize, column: usize) -> Self {
        match self {
            Self::ColumnBias(bias) => Self::ColumnBias(bias.offset(column)),
            Self::RowBias(bias) => Self::RowBias(bias.offset(row)),
            other => other,
        }
    }
}

/// Whether the processor has 32 vector registers, and not 16.
#[inline(always)]
fn has_many_registers<S: Simd, T: Float>(_: S) -> bool {
    size_of::<Lanes<S, T>>() == 64 || cfg!(target_arch = "aarch64")
}

#[inline(always)]
fn panel_width_for<S: Simd, T: Float>(simd: S) -> usize {
    Lanes::<S, T>::LEN * if has_many_registers::<S, T>(simd) { 4 } else { 2 }
}

/// Columns of the result in one tile of registers.
pub fn panel_width<T: Float>() -> usize {
    with_simd!(simd => panel_width_for::<_, T>(simd))
}

/// `c = start + a @ b`, where `c` has contiguous rows and the shared dimension is not empty.
///
/// # Safety
/// The matrices and the bias must be valid, and no other thread may touch `c`.
pub unsafe fn multiply<T: Float>(a: Matrix<T>, b: Matrix<T>, c: Matrix<T>, start: Start<T>) {
    // SAFETY: passed on to the caller.
    unsafe { multiply_part(a, b, c, start, a.rows) }
}

/// [`multiply`] for a part of a product with `all_rows` rows, which adds in the same order as the whole would.
///
/// # Safety
/// As for [`multiply`].
pub unsafe fn multiply_part<T: Float>(a: Matrix<T>, b: Matrix<T>, c: Matrix<T>, start: Start<T>, all_rows: usize) {
    // When few rows meet a wide `b`, it is read where it lies and along its rows, as prefetchers expect.
    let is_streamed = all_rows <= FEW_ROWS && b.column_stride == 1 && b.row_stride * size_of::<T>() > 512;
    let most_depth = match all_rows {
        _ if takes_dots(all_rows, b) => DOTS_DEPTH,
        ..=TILE_ROWS if is_streamed => STREAMED_DEPTH / 4,
        _ if is_streamed => STREAMED_DEPTH,
        _ => block_bytes() / BLOCK_ROW_BYTES,
    };
    if a.columns <= most_depth && a.columns * c.columns * size_of::<T>() <= block_bytes() {
        // SAFETY: passed on to the caller.
        return unsafe { Right::new(b, all_rows).multiply(a, c, start) };
    }
    let width = panel_width::<T>();
    let depth = a.columns.div_ceil(a.columns.div_ceil(most_depth));
    let block_columns = (block_bytes() / size_of::<T>() / depth / width).max(1) * width;
    let block_columns = c.columns.div_ceil(c.columns.div_ceil(block_columns)).next_multiple_of(width);
    for column in (0..c.columns).step_by(block_columns) {
        let (b, c) = (b.take_columns(column, block_columns), c.take_columns(column, block_columns));
        for k in (0..a.columns).step_by(depth) {
            let start = if k == 0 { start.moved_to(0, column) } else { Start::Existing };
            // SAFETY: these are parts of the caller's matrices.
            unsafe { Right::new(b.take_rows(k, depth), all_rows).multiply(a.take_columns(k, depth), c, start) };
        }
    }
}

/// [`multiply`] for matrices that are in the cache already, and are not worth packing.
///
/// # Safety
/// As for [`multiply`]. The rows of `b` must be contiguous, and readable up to a whole number of vectors.
pub unsafe fn multiply_in_place<T: Float>(a: Matrix<T>, b: Matrix<T>, c: Matrix<T>, start: Start<T>) {
    // SAFETY: passed on to the caller.
    unsafe { tiles(a, TILE_ROWS * a.row_stride, b, panel_width::<T>(), c, start) }
}

/// [`multiply`] with no set-up, for matrices so small that it would cost more than the products.
///
/// # Safety
/// As for [`multiply`]. The rows of `b` must be contiguous, and fit one vector.
#[inline(always)]
pub unsafe fn multiply_tiny<S: Simd, T: Float>(simd: S, [a, b, c]: [Matrix<T>; 3], bias: Option<Ptr<T>>) {
    // SAFETY: rows past the edge repeat the last one, and loads and stores stop at the last column.
    unsafe {
        let bias = if let Some(bias) = bias { Lanes::load(simd, bias.0, c.columns) } else { Lanes::of(simd, 0.0) };
        for first in (0..c.rows).step_by(4) {
            let (mut sums, row) = ([Lanes::of(simd, 0.0); 4], |index: usize| (first + index).min(c.rows - 1));
            for k in 0..a.columns {
                let right = Lanes::load(simd, b.at(k, 0), c.columns);
                unrolled!(ROW < 4 => sums[ROW] = Lanes::splat(simd, *a.at(row(ROW), k)).mul_add(right, sums[ROW]));
            }
            unrolled!(ROW < 4 => (sums[ROW] + bias).store(c.start.at(row(ROW) * c.row_stride), c.columns));
        }
    }
}

/// Whether so few rows meet the transposed `b` that dot products beat packing it.
fn takes_dots<T>(rows: usize, b: Matrix<T>) -> bool {
    // Packing costs as much as a dozen rows, and summing the lanes of a dot product as much as a depth of 100.
    rows <= (b.rows / 12).clamp(3, 32) && b.row_stride == 1 && b.column_stride != 1
}

/// The right side of one or more products, in the form that suits them.
pub struct Right<T> {
    /// The first panel, or the whole matrix if dot products are taken.
    panel: Matrix<T>,
    /// The distance between panels, or `None` for dot products.
    panel_stride: Option<usize>,
    _packed: Option<Scratch<T>>,
}

impl<T: Float> Right<T> {
    /// Prepares `b` to meet about `left_rows` rows in all.
    ///
    /// # Safety
    /// `b` must stay valid while the result is used.
    pub unsafe fn new(b: Matrix<T>, left_rows: usize) -> Self {
        let width = panel_width::<T>();
        if takes_dots(left_rows, b) {
            return Self { panel: b, panel_stride: None, _packed: None };
        }
        let stays_in_cache = left_rows <= 2 * TILE_ROWS
            || (left_rows <= FEW_ROWS && b.rows <= STREAMED_DEPTH)
            || b.rows * b.row_stride * size_of::<T>() <= 32 << 10;
        if b.column_stride == 1 && b.columns.is_multiple_of(16) && stays_in_cache {
            return Self::in_place(b);
        }
        let row_stride = width.min(b.columns.next_multiple_of(16));
        let scratch = Scratch::new(b.columns.div_ceil(width) * b.rows * row_stride);
        let panel = Matrix::new(scratch.ptr(), b.rows, b.columns, row_stride);
        // SAFETY: the scratch holds every panel.
        unsafe { pack_panels(b, panel) };
        Self { panel, panel_stride: Some(b.rows * row_stride), _packed: Some(scratch) }
    }

    /// Uses `b` where it lies. Its rows must be contiguous, and readable up to a whole number of vectors.
    pub fn in_place(b: Matrix<T>) -> Self {
        Self { panel: b, panel_stride: Some(panel_width::<T>()), _packed: None }
    }

    /// `c = start + a @ self`, using as many of its rows and columns as `a` and `c` call for.
    ///
    /// # Safety
    /// As for [`multiply`].
    pub unsafe fn multiply(&self, a: Matrix<T>, c: Matrix<T>, start: Start<T>) {
        let panel = self.panel;
        // SAFETY: passed on to the caller. A copy of rows of `a` has room for them.
        unsafe {
            let Some(panel_stride) = self.panel_stride else {
                let right = panel.take_rows(0, a.columns);
                if a.column_stride == 1 {
                    return dots::multiply(a, right, c, start);
                }
                let copy = Scratch::new(4 * a.columns);
                for first in (0..a.rows).step_by(4) {
                    let part = a.take_rows(first, 4);
                    let left = Matrix { start: copy.ptr(), row_stride: a.columns, column_stride: 1, ..part };
                    (0..a.columns).for_each(|k| (0..part.rows).for_each(|row| *left.at(row, k) = *part.at(row, k)));
                    dots::multiply(left, right, c.take_rows(first, 4), start.moved_to(first, 0));
                }
                return;
            };
            let is_scattered = a.column_stride > 1 && a.columns * a.column_stride * size_of::<T>() > 32 << 10;
            if !is_scattered || a.rows < TILE_ROWS {
                return tiles(a, TILE_ROWS * a.row_stride, panel, panel_stride, c, start);
            }
            let scratch = Scratch::new(PACKED_ROWS * a.columns);
            for row in (0..a.rows).step_by(PACKED_ROWS) {
                let part = a.take_rows(row, PACKED_ROWS);
                let packed = Matrix { start: scratch.ptr(), row_stride: 1, column_stride: TILE_ROWS, ..part };
                pack_left(part, packed.start);
                tiles(
                    packed,
                    TILE_ROWS * a.columns,
                    panel,
                    panel_stride,
                    c.take_rows(row, PACKED_ROWS),
                    start.moved_to(row, 0),
                );
            }
        }
    }
}

/// Copies `a` into panels of `TILE_ROWS` rows, each stored column by column.
///
/// # Safety
/// `a` must be valid, and `to` must have room for whole panels.
unsafe fn pack_left<T: Float>(a: Matrix<T>, to: Ptr<T>) {
    let whole = if a.row_stride == 1 { a.rows / TILE_ROWS } else { 0 };
    let place = |panel: usize, k: usize| to.at((panel * a.columns + k) * TILE_ROWS);
    for first in (0..a.columns).step_by(ROWS_AHEAD) {
        let terms = first..a.columns.min(first + ROWS_AHEAD);
        terms.clone().for_each(|k| prefetch_run(a.at(0, k + 2 * ROWS_AHEAD), whole * TILE_ROWS + 1));
        // SAFETY: every index is inside `a` or its panels.
        unsafe {
            for panel in 0..whole {
                let copy = |k| std::ptr::copy_nonoverlapping(a.at(panel * TILE_ROWS, k), place(panel, k), TILE_ROWS);
                terms.clone().for_each(copy);
            }
            for row in whole * TILE_ROWS..a.rows {
                terms.clone().for_each(|k| *place(row / TILE_ROWS, k).add(row % TILE_ROWS) = *a.at(row, k));
            }
        }
    }
}

/// Copies `b` into panels like `first`, padding the last vector of each row with zeros.
///
/// # Safety
/// `b` must be valid, and there must be room for every panel.
pub unsafe fn pack_panels<T: Float>(b: Matrix<T>, first: Matrix<T>) {
    // SAFETY: passed on to the caller.
    with_simd!(simd => unsafe { pack_right(simd, b, first) })
}

/// # Safety
/// As for [`pack_panels`].
#[inline(always)]
unsafe fn pack_right<S: Simd, T: Float>(simd: S, b: Matrix<T>, first: Matrix<T>) {
    let (lanes, width) = (Lanes::<S, T>::LEN, panel_width_for::<S, T>(simd));
    let place = |k: usize, column: usize| first.at(column / width * b.rows + k, column % width);
    // SAFETY: loads stop at the edges of `b`, and stores stay inside the panels.
    unsafe {
        if b.column_stride == 1 {
            // The panels share their sets of the cache, so each gets several rows before the next is touched.
            for first in (0..b.rows).step_by(ROWS_AHEAD) {
                let rows = first..b.rows.min(first + ROWS_AHEAD);
                for column in (0..b.columns).step_by(width) {
                    let count = width.min(b.columns - column);
                    for k in rows.clone() {
                        let (from, to) = (b.at(k, column), place(k, column));
                        prefetch_run(b.at(k + ROWS_AHEAD, column), width);
                        if count == width {
                            std::ptr::copy_nonoverlapping(from, to, width);
                        } else {
                            for_vectors!(lanes, count, |at, left| Lanes::load(simd, from.add(at), left)
                                .store(to.add(at), lanes));
                        }
                    }
                }
            }
        } else if b.row_stride == 1 {
            for column in (0..b.columns).step_by(lanes) {
                let count = b.columns - column;
                for_vectors!(lanes, b.rows, |k, left| {
                    let mut square = [Lanes::of(simd, 0.0); 16];
                    for (line, vector) in square.iter_mut().enumerate().take(lanes) {
                        if line < count {
                            *vector = Lanes::load(simd, b.at(k, column + line), left);
                            prefetch(b.at(k, column + line + lanes));
                        }
                    }
                    for (line, vector) in Lanes::transpose(square).iter().enumerate().take(lanes) {
                        if line < left {
                            vector.store(place(k + line, column), lanes);
                        }
                    }
                });
            }
        } else {
            for k in 0..b.rows {
                for column in 0..b.columns.next_multiple_of(lanes) {
                    *place(k, column) = if column < b.columns { *b.at(k, column) } else { T::default() };
                }
            }
        }
    }
}

/// Covers `c` with tiles. Each group of `TILE_ROWS` rows of `a` starts `group_stride` after the last.
///
/// # Safety
/// As for [`multiply`].
unsafe fn tiles<T: Float>(
    a: Matrix<T>,
    group_stride: usize,
    panel: Matrix<T>,
    panel_stride: usize,
    c: Matrix<T>,
    start: Start<T>,
) {
    // SAFETY: passed on to the caller. The instruction is there if it is used.
    unsafe {
        if const { size_of::<T>() == 4 } && a.is_paired {
            let tiles = if *pairs::HAS_INSTRUCTION { tiles_of::<T, NATIVE> } else { tiles_of::<T, UNPACKED> };
            return tiles(a, group_stride, panel, panel_stride, c, start);
        }
        tiles_of::<T, PLAIN>(a, group_stride, panel, panel_stride, c, start)
    }
}

/// # Safety
/// As for [`multiply`] and [`add_product`].
unsafe fn tiles_of<T: Float, const HOW: u8>(
    a: Matrix<T>,
    group_stride: usize,
    panel: Matrix<T>,
    panel_stride: usize,
    c: Matrix<T>,
    start: Start<T>,
) {
    with_simd!(simd => {
        let (lanes, width) = (lanes_of::<_, T>(simd), panel_width_for::<_, T>(simd));
        let (mut row, mut a) = (0, a);
        while row < c.rows {
            // A tile of one or two rows would wait on its few sums, so the last two share their rows out evenly.
            let is_even_split = matches!(c.rows - row, 7..=8) && group_stride == TILE_ROWS * a.row_stride;
            let (height, step) = if is_even_split { (4, 4 * a.row_stride) } else { (TILE_ROWS, group_stride) };
            // Whole tiles have a loop of their own, in which their shape is a constant.
            let whole = if height.min(c.rows - row) == TILE_ROWS { c.columns / width } else { 0 };
            for index in 0..whole {
                let b = Matrix { start: panel.start.offset(index * panel_stride), ..panel };
                let c = Matrix::new(c.start.offset(row * c.row_stride + index * width), TILE_ROWS, width, c.row_stride);
                let start = start.moved_to(row, index * width);
                if a.column_stride == 1 && index * 64 < a.columns * size_of::<T>() {
                    unrolled!(ROW < 6 => prefetch(a.at(TILE_ROWS + ROW, 0).wrapping_byte_add(index * 64)));
                }
                // SAFETY: the tile is a part of the caller's matrices.
                unsafe {
                    if width == 4 * lanes {
                        tile::<_, T, TILE_ROWS, 4, HOW>(simd, a, b, c, start)
                    } else {
                        tile::<_, T, TILE_ROWS, 2, HOW>(simd, a, b, c, start)
                    }
                }
            }
            for index in whole..c.columns.div_ceil(width) {
                let (b, column) = (Matrix { start: panel.start.offset(index * panel_stride), ..panel }, index * width);
                let (c, start) = (c.take_rows(row, height).take_columns(column, width), start.moved_to(row, column));
                macro_rules! by_rows {
                    ($vectors:literal) => {
                        // SAFETY: the tile is a part of the caller's matrices.
                        unsafe {
                            match c.rows {
                                1..=2 => tile::<_, T, 2, $vectors, HOW>(simd, a, b, c, start),
                                3..=4 => tile::<_, T, 4, $vectors, HOW>(simd, a, b, c, start),
                                _ => tile::<_, T, TILE_ROWS, $vectors, HOW>(simd, a, b, c, start),
                            }
                        }
                    };
                }
                match c.columns.div_ceil(lanes) {
                    4 if width == 4 * lanes => by_rows!(4),
                    3 if width == 4 * lanes => by_rows!(3),
                    2 => by_rows!(2),
                    _ => by_rows!(1),
                }
            }
            (row, a.start) = (row + height, a.start.offset(step));
        }
    })
}

/// Computes one tile of at most `ROWS` rows, whose last of `VECTORS` vectors may be partial.
///
/// # Safety
/// As for [`multiply`]. The rows of `b` must hold whole vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // Constant indices let the arrays live in registers.
unsafe fn tile<S: Simd, T: Float, const ROWS: usize, const VECTORS: usize, const HOW: u8>(
    simd: S,
    a: Matrix<T>,
    b: Matrix<T>,
    c: Matrix<T>,
    start: Start<T>,
) {
    let lanes = Lanes::<S, T>::LEN;
    let len_of = |vector: usize| if vector + 1 < VECTORS { lanes } else { c.columns - vector * lanes };
    // Rows past the edge repeat the last one, and are not stored.
    let rows: [usize; ROWS] = std::array::from_fn(|row| opaque_count(row.min(c.rows - 1) * a.row_stride));
    let mut column = a.start.0;
    let mut sums = [[Lanes::<S, T>::of(simd, 0.0); VECTORS]; ROWS];
    // SAFETY: every index is inside the tile's rows of `a` and `c`, or its panel of `b`.
    unsafe {
        (0..ROWS).for_each(|row| prefetch_run(c.start.at(row * c.row_stride), VECTORS * lanes));
        for k in 0..a.columns {
            let mut right = [Lanes::of(simd, 0.0); VECTORS];
            for vector in 0..VECTORS {
                right[vector] = Lanes::load(simd, b.start.at(k * b.row_stride + vector * lanes), lanes);
            }
            for row in 0..ROWS {
                let left = Lanes::splat(simd, *column.add(rows[row]));
                for vector in 0..VECTORS {
                    sums[row][vector] = add_product::<S, T, HOW>(sums[row][vector], left, right[vector]);
                }
            }
            column = opaque(column.wrapping_add(a.column_stride));
        }
        macro_rules! finish {
            (|$row:ident, $at:ident, $len:ident| $addend:expr) => {
                unrolled!(ROW < 6 => if ROW < ROWS && ROW < c.rows {
                    unrolled!(VECTOR < 4 => if VECTOR < VECTORS {
                        let ($row, $at, $len) = (ROW, VECTOR * lanes, len_of(VECTOR));
                        let sum = sums[ROW % ROWS][VECTOR % VECTORS] + $addend;
                        sum.store(c.start.at(ROW * c.row_stride + $at), $len);
                    })
                })
            };
        }
        match start {
            Start::Zero => finish!(|_row, at, len| Lanes::of(simd, 0.0)),
            Start::Existing => finish!(|row, at, len| Lanes::load(simd, c.start.at(row * c.row_stride + at), len)),
            Start::ColumnBias(bias) => finish!(|_row, at, len| Lanes::load(simd, bias.at(at), len)),
            Start::RowBias(bias) => finish!(|row, at, len| Lanes::splat(simd, *bias.at(row))),
        }
    }
}
