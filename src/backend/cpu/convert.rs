//! Moves tiles between strided arrays of any dtype and contiguous blocks of a compute class.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::simd::{Float, Lanes, Simd, lanes_of, unrolled, with_simd};
use crate::base::{DType, Element, with_element};

/// The size of a tile, and its strides in an array.
#[derive(Clone, Copy, PartialEq)]
pub struct Patch {
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl Patch {
    #[inline]
    pub fn is_contiguous(self) -> bool {
        (self.column_stride == 1 || self.columns == 1) && (self.rows == 1 || self.row_stride == self.columns)
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        self.column_stride == 0 && (self.rows == 1 || self.row_stride == 0)
    }

    /// The same patch, as one long row if it can be.
    #[inline]
    fn flattened(self) -> Self {
        let merges = self.row_stride == self.columns * self.column_stride;
        if merges { Self { rows: 1, columns: self.rows * self.columns, ..self } } else { self }
    }
}

/// Reads a patch into a block.
///
/// # Safety
/// The patch must be readable, and the block must have room for it.
#[inline]
pub unsafe fn read<T: Element>(dtype: DType, from: *const u8, patch: Patch, block: *mut T) {
    // A bool is read as a byte, since a view of other data may hold any value there.
    // SAFETY: passed on to the caller.
    unsafe {
        match dtype {
            DType::Bool => read_as(from, patch.flattened(), block, |byte: u8| T::from_i64((byte != 0).into())),
            _ => with_element!(dtype, From => read_as(from.cast::<From>(), patch.flattened(), block, From::cast)),
        }
    }
}

/// # Safety
/// As for [`read`].
#[inline(never)]
unsafe fn read_as<From: Element, T: Element>(from: *const From, patch: Patch, block: *mut T, cast: impl Fn(From) -> T) {
    let Patch { rows, columns, row_stride, column_stride } = patch;
    // SAFETY: every index is inside the patch or the block.
    unsafe {
        if column_stride > 2 {
            // Reads follow memory, whichever way the patch lies.
            let by_column = rows > 1 && (1..column_stride).contains(&row_stride);
            if by_column && row_stride == 1 && rows.min(columns) >= 8 && From::DTYPE == T::DTYPE {
                return match size_of::<T>() {
                    4 => transpose::<f32>(from.cast(), patch, block.cast()),
                    _ => transpose::<f64>(from.cast(), patch, block.cast()),
                };
            }
            let (outer, inner) = ((rows, row_stride, columns), (columns, column_stride, 1));
            let (outer, inner) = if by_column { (inner, outer) } else { (outer, inner) };
            for i in 0..outer.0 {
                let (from, block) = (from.add(i * outer.1), block.add(i * outer.2));
                (0..inner.0).for_each(|j| *block.add(j * inner.2) = cast(*from.add(j * inner.1)));
            }
            return;
        }
        with_simd!(simd => for row in 0..rows {
            let (from, block) = (from.add(row * row_stride), block.add(row * columns));
            if column_stride == 0 {
                let value = cast(*from);
                for column in 0..columns {
                    *block.add(column) = value;
                }
            } else if column_stride == 2 {
                // Pairs are common, and a known stride lets the compiler use vectors.
                for column in 0..columns {
                    *block.add(column) = cast(*from.add(2 * column));
                }
            } else if (From::DTYPE, T::DTYPE) == (DType::F16, DType::F32) {
                widen(simd, std::slice::from_raw_parts(from.cast(), columns), std::slice::from_raw_parts_mut(block.cast(), columns));
            } else {
                for column in 0..columns {
                    *block.add(column) = cast(*from.add(column));
                }
            }
        })
    }
}

/// Moves the bits of a patch whose columns are contiguous, a square of vectors at a time.
///
/// # Safety
/// As for [`read`].
unsafe fn transpose<T: Float>(from: *const T, Patch { rows, columns, column_stride, .. }: Patch, block: *mut T) {
    // SAFETY: loads and stores stop at the edges of the patch.
    with_simd!(simd => unsafe {
        let lanes = lanes_of::<_, T>(simd);
        for column in (0..columns).step_by(lanes) {
            for row in (0..rows).step_by(lanes) {
                let mut square = [Lanes::of(simd, 0.0); 16];
                unrolled!(LINE < 16 => if LINE < lanes.min(columns - column) {
                    square[LINE] = Lanes::load(simd, from.add((column + LINE) * column_stride + row), rows - row);
                });
                square = Lanes::transpose(square);
                unrolled!(LINE < 16 => if LINE < lanes.min(rows - row) {
                    square[LINE].store(block.add((row + LINE) * columns + column), columns - column);
                });
            }
        }
    })
}

/// Fills a block with the places of a patch that starts at `first`.
///
/// # Safety
/// The block must have room for the patch.
#[inline(never)]
pub unsafe fn count<T: Element>(first: usize, patch: Patch, block: *mut T) {
    let Patch { rows, columns, row_stride, column_stride } = patch.flattened();
    let is_small = first + rows * row_stride + columns * column_stride <= i32::MAX as usize;
    with_simd!(_ => for row in 0..rows {
        // SAFETY: passed on to the caller.
        let (line, first) = (unsafe { std::slice::from_raw_parts_mut(block.add(row * columns), columns) }, first + row * row_stride);
        if is_small {
            // Few processors convert vectors of 64-bit integers.
            let mut next = first as i32;
            for place in line {
                (*place, next) = (next.cast(), next + column_stride as i32);
            }
        } else {
            line.iter_mut().enumerate().for_each(|(column, place)| *place = T::from_i64((first + column * column_stride) as i64));
        }
    })
}

/// Writes a block into a patch.
///
/// # Safety
/// The patch must be writable, and the block must hold as many elements.
#[inline]
pub unsafe fn write<T: Element>(block: *const T, dtype: DType, to: *mut u8, patch: Patch) {
    // SAFETY: passed on to the caller.
    unsafe { with_element!(dtype, To => write_as(block, to.cast::<To>(), patch.flattened())) }
}

/// # Safety
/// As for [`write`].
#[inline(never)]
unsafe fn write_as<T: Element, To: Element>(block: *const T, to: *mut To, patch: Patch) {
    let Patch { rows, columns, row_stride, column_stride } = patch;
    // SAFETY: every index is inside the patch or the block.
    unsafe {
        if column_stride != 1 {
            for row in 0..rows {
                let (block, to) = (block.add(row * columns), to.add(row * row_stride));
                (0..columns).for_each(|column| *to.add(column * column_stride) = (*block.add(column)).cast());
            }
            return;
        }
        with_simd!(simd => for row in 0..rows {
            let (block, to) = (block.add(row * columns), to.add(row * row_stride));
            if (T::DTYPE, To::DTYPE) == (DType::F32, DType::F16) {
                narrow(simd, std::slice::from_raw_parts(block.cast(), columns), std::slice::from_raw_parts_mut(to.cast(), columns));
            } else {
                for column in 0..columns {
                    *to.add(column) = (*block.add(column)).cast();
                }
            }
        })
    }
}

/// Defines a conversion of slices. `half` makes a call for every eight elements, so AVX2 takes those here.
macro_rules! half_conversion {
    ($name:ident, $From:ty, $To:ty, |$eight:ident| $instruction:expr, |$from:ident, $to:ident| $library:expr) => {
        #[inline(always)]
        fn $name<S: Simd>(simd: S, from: &[$From], to: &mut [$To]) {
            let whole =
                if cfg!(target_arch = "x86_64") && lanes_of::<S, f32>(simd) >= 8 { from.len() / 8 * 8 } else { 0 };
            #[cfg(target_arch = "x86_64")]
            for (from, to) in from[..whole].as_chunks::<8>().0.iter().zip(to.as_chunks_mut::<8>().0) {
                use std::arch::x86_64::*;
                let $eight = bytemuck::cast(*from);
                // SAFETY: each level with such wide vectors includes F16C.
                *to = bytemuck::cast(unsafe { $instruction });
            }
            let ($from, $to) = (&from[whole..], &mut to[whole..]);
            $library
        }
    };
}

half_conversion!(widen, f16, f32, |eight| _mm256_cvtph_ps(eight), |from, to| from.convert_to_f32_slice(to));
half_conversion!(narrow, f32, f16, |eight| _mm256_cvtps_ph::<0>(eight), |from, to| to.convert_from_f32_slice(from));
