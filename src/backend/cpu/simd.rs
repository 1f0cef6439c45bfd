//! Vectors of the processor's native width, with the instruction set picked at run time.

use std::sync::LazyLock;

pub use fearless_simd::Simd;
use fearless_simd::prelude::*;
use fearless_simd::{Level, SimdFloatElement};

use crate::base::Element;
use crate::pointwise::real::{ANGLE_LIMIT, Real};

/// The best instruction set that the processor has, and that `RUSHLIGHT_SIMD` (`avx2` or `baseline`) allows.
pub static LEVEL: LazyLock<Level> = LazyLock::new(|| match std::env::var("RUSHLIGHT_SIMD").as_deref() {
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => Level::new().as_avx2().map_or(Level::baseline(), Level::Avx2),
    Ok("baseline") => Level::baseline(),
    _ => Level::new(),
});

/// The name of the vector instructions in use.
pub fn instructions() -> String {
    format!("{:?}", *LEVEL).chars().take_while(|&c| c != '(').collect::<String>().to_lowercase()
}

/// Evaluates the body compiled for [`LEVEL`]. What it calls must be `#[inline(always)]` to share those instructions.
#[cfg(target_arch = "x86_64")]
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {{
        use fearless_simd::{Level, Simd as _};
        // Three copies of each kernel are enough: processors that stop at SSE4 take the baseline.
        match *$crate::backend::cpu::simd::LEVEL {
            Level::Avx512(token) => with_simd!(@run token, $simd => $body),
            Level::Avx2(token) => with_simd!(@run token, $simd => $body),
            level => {
                let token = level.as_sse2().expect("every x86-64 processor has SSE2");
                with_simd!(@run token, $simd => $body)
            }
        }
    }};
    (@run $token:ident, $simd:pat => $body:expr) => {
        $token.vectorize(#[inline(always)] move || { let $simd = $token; $body })
    };
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(*$crate::backend::cpu::simd::LEVEL, $simd => $body)
    };
}

pub(super) use with_simd;

/// A type that programs compute in.
pub trait Number: Element + SimdElement {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
}

/// `f32` or `f64`.
pub trait Float: Number + SimdFloatElement {
    /// The same type as [`Number::Vector`], with what only floats can do.
    type Floats<S: Simd>: SimdFloat<S, Element = Self>;
}

macro_rules! vectors {
    ($name:ident::$vector:ident: $($type:ty => $native:ident),*) => {$(
        impl $name for $type {
            type $vector<S: Simd> = S::$native;
        }
    )*};
}

vectors!(Number::Vector: f32 => f32s, f64 => f64s, i32 => i32s, i64 => i64s);
vectors!(Float::Floats: f32 => f32s, f64 => f64s);

/// The elements in a native vector.
#[inline]
pub fn lanes<T: Float>() -> usize {
    with_simd!(simd => lanes_of::<_, T>(simd))
}

#[inline(always)]
pub fn lanes_of<S: Simd, T: Float>(_: S) -> usize {
    Lanes::<S, T>::LEN
}

/// Loads `len` elements, or a whole vector if that is fewer. The other lanes are zero.
///
/// # Safety
/// That many elements must be readable.
#[inline(always)]
pub unsafe fn load<S: Simd, V: SimdBase<S>>(_proof: S, from: *const V::Element, len: usize) -> V {
    // SAFETY: a vector is its lanes and a token of no size, which `_proof` vouches for. Masked lanes are not read, and
    // only AVX-512 and AVX2 have native vectors of 64 and 32 bytes.
    unsafe {
        if len >= V::LEN {
            return from.cast::<V>().read_unaligned();
        }
        #[cfg(target_arch = "x86_64")]
        {
            use std::{arch::x86_64::*, mem::transmute_copy};
            let words = len * size_of::<V::Element>() / 4;
            match size_of::<V>() {
                64 => return transmute_copy(&_mm512_maskz_loadu_epi32((1 << words) - 1, from.cast())),
                32 => return transmute_copy(&_mm256_maskload_epi32(from.cast(), first_words(words))),
                _ => {}
            }
        }
        let mut vector: V = std::mem::zeroed();
        std::ptr::copy_nonoverlapping(from, (&raw mut vector).cast(), len);
        vector
    }
}

/// Stores the first `len` lanes, or all if there are fewer.
///
/// # Safety
/// That many elements must be writable.
#[inline(always)]
pub unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element, len: usize) {
    // SAFETY: as in `load`.
    unsafe {
        if len >= V::LEN {
            return to.cast::<V>().write_unaligned(vector);
        }
        #[cfg(target_arch = "x86_64")]
        {
            use std::{arch::x86_64::*, mem::transmute_copy};
            let words = len * size_of::<V::Element>() / 4;
            match size_of::<V>() {
                64 => return _mm512_mask_storeu_epi32(to.cast(), (1 << words) - 1, transmute_copy(&vector)),
                32 => return _mm256_maskstore_epi32(to.cast(), first_words(words), transmute_copy(&vector)),
                _ => {}
            }
        }
        std::ptr::copy_nonoverlapping((&raw const vector).cast(), to, len);
    }
}

/// # Safety
/// The processor must have AVX2.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn first_words(count: usize) -> std::arch::x86_64::__m256i {
    use std::arch::x86_64::*;
    // SAFETY: the caller has AVX2.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

/// Asks for the cache line at this address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast())
    }
}

/// [`prefetch`] for `len` elements.
#[inline(always)]
pub fn prefetch_run<T>(start: *const T, len: usize) {
    (0..len * size_of::<T>()).step_by(64).for_each(|byte| prefetch(start.wrapping_byte_add(byte)));
}

/// Runs the body for each vector of a row of `$len` elements. `$left` counts the elements from `$at` to the end.
///
/// The body is compiled twice, so that whole vectors pay nothing for the masks of the last one.
macro_rules! for_vectors {
    ($lanes:expr, $len:expr, |$at:ident, $left:ident| $body:expr) => {{
        let (mut $at, len) = (0, $len);
        while $at + $lanes <= len {
            let $left = $lanes;
            $body;
            $at += $lanes;
        }
        if $at < len {
            let $left = (len - $at) % ($lanes);
            $body;
        }
    }};
}

/// Repeats the body with a constant for each index, so that the arrays which it indexes are sure to live in registers.
macro_rules! unrolled {
    ($index:ident < 4 => $body:expr) => { unrolled!(@each $index, $body, 0 1 2 3) };
    ($index:ident < 6 => $body:expr) => { unrolled!(@each $index, $body, 0 1 2 3 4 5) };
    ($index:ident < 10 => $body:expr) => { unrolled!(@each $index, $body, 0 1 2 3 4 5 6 7 8 9) };
    ($index:ident < 16 => $body:expr) => { unrolled!(@each $index, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    (@each $index:ident, $body:expr, $($value:literal)*) => {{
        $({
            const $index: usize = $value;
            $body;
        })*
    }};
}

pub(super) use {for_vectors, unrolled};

/// A native vector of floats.
pub struct Lanes<S: Simd, T: Float>(pub T::Floats<S>);

impl<S: Simd, T: Float> Clone for Lanes<S, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Simd, T: Float> Copy for Lanes<S, T> {}

impl<S: Simd, T: Float> Lanes<S, T> {
    pub const LEN: usize = <T::Floats<S>>::LEN;
    const FRACTION_BITS: u32 = if size_of::<T>() == 8 { 52 } else { 23 };
    /// Adding this to a whole number leaves its biased exponent in the low bits.
    const EXPONENT_SHIFTER: f64 =
        (1u64 << Self::FRACTION_BITS) as f64 + if size_of::<T>() == 8 { 1023.0 } else { 127.0 };

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self(SimdBase::splat(simd, value))
    }

    #[inline(always)]
    pub fn of(simd: S, value: f64) -> Self {
        Self::splat(simd, T::from_f64(value))
    }

    /// # Safety
    /// As for [`load`].
    #[inline(always)]
    pub unsafe fn load(simd: S, from: *const T, len: usize) -> Self {
        // SAFETY: passed on to the caller.
        Self(unsafe { load(simd, from, len) })
    }

    /// # Safety
    /// As for [`store`].
    #[inline(always)]
    pub unsafe fn store(self, to: *mut T, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe { store(self.0, to, len) }
    }

    /// The first `len` lanes, with `fill` in the others.
    #[inline(always)]
    pub fn first(self, len: usize, fill: f64) -> Self {
        if len >= Self::LEN {
            return self;
        }
        Self::select(SimdMask::from_bitmask(self.0.token(), (1 << len) - 1), self, self.constant(fill))
    }

    #[inline(always)]
    pub fn sum(self) -> T {
        self.0.reduce_sum()
    }

    /// The greater of each pair of lanes, or either if one is NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    #[inline(always)]
    pub fn greatest(self) -> T {
        self.0.reduce_max()
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }

    /// The lanes of both vectors in turn: first their low halves, then their high ones.
    #[inline(always)]
    pub fn interleave(self, other: Self) -> (Self, Self) {
        let (low, high) = self.0.interleave(other.0);
        (Self(low), Self(high))
    }

    /// The even lanes of both vectors, and their odd ones.
    #[inline(always)]
    pub fn deinterleave(self, other: Self) -> (Self, Self) {
        let (even, odd) = self.0.deinterleave(other.0);
        (Self(even), Self(odd))
    }

    /// Transposes the square of the first [`Self::LEN`] vectors.
    #[inline(always)]
    pub fn transpose(mut rows: [Self; 16]) -> [Self; 16] {
        unrolled!(ROUND < 4 => if const { 1 << ROUND < Self::LEN } {
            let before = rows;
            unrolled!(PAIR < 10 => if const { PAIR < Self::LEN / 2 } {
                (rows[2 * PAIR % 16], rows[(2 * PAIR + 1) % 16]) = before[PAIR].interleave(before[PAIR + Self::LEN / 2]);
            });
        });
        rows
    }
}

/// The arithmetic operators of a tuple of vectors, applied to each of its fields.
macro_rules! operators {
    ($type:ty { $($field:tt),* }) => {
        operators!(@binary $type, Add add, $($field)*);
        operators!(@binary $type, Sub sub, $($field)*);
        operators!(@binary $type, Mul mul, $($field)*);
        operators!(@binary $type, Div div, $($field)*);

        impl<S: Simd, T: Float> std::ops::Neg for $type {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                Self($(-self.$field),*)
            }
        }
    };
    (@binary $type:ty, $operator:ident $method:ident, $($field:tt)*) => {
        impl<S: Simd, T: Float> std::ops::$operator for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self($(self.$field.$method(other.$field)),*)
            }
        }

        impl<S: Simd, T: Float> std::ops::$operator<f64> for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }
    };
}

pub(super) use operators;

operators!(Lanes < S, T > { 0 });

impl<S: Simd, T: Float> Real for Lanes<S, T> {
    type Mask = <T::Floats<S> as SimdBase<S>>::Mask;

    #[inline(always)]
    fn is_double(self) -> bool {
        size_of::<T>() == 8
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::of(self.0.token(), value)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0.mul_add(factor.0, addend.0))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.abs())
    }

    #[inline(always)]
    fn floor(self) -> Self {
        Self(self.0.floor())
    }

    #[inline(always)]
    fn round(self) -> Self {
        Self(self.0.round_ties_even())
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        Self(self.0.copysign(sign.0))
    }

    #[inline(always)]
    fn less(self, other: Self) -> Self::Mask {
        self.0.simd_lt(other.0)
    }

    #[inline(always)]
    fn equal(self, other: Self) -> Self::Mask {
        self.0.simd_eq(other.0)
    }

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(mask.select(yes.0, no.0))
    }

    #[inline(always)]
    fn power_of_two(self) -> Self {
        Self(SimdFloat::from_bits((self + Self::EXPONENT_SHIFTER).0.to_bits() << Self::FRACTION_BITS))
    }

    #[inline(always)]
    fn exponent(self) -> Self {
        let anchor = self.constant((1u64 << Self::FRACTION_BITS) as f64).0.to_bits();
        Self(SimdFloat::from_bits((self.0.to_bits() >> Self::FRACTION_BITS) | anchor)) - Self::EXPONENT_SHIFTER
    }

    #[inline(always)]
    fn significand(self) -> Self {
        let fraction = self.0.to_bits() & !self.constant(f64::NEG_INFINITY).0.to_bits();
        Self(SimdFloat::from_bits(fraction | self.constant(1.0).0.to_bits()))
    }

    #[inline(always)]
    fn reduce_angle(self) -> Self {
        let mut reduced = self;
        if self.abs().above(ANGLE_LIMIT).any_true() {
            let mut lanes = self.0;
            reduce_large_angles(lanes.as_mut_slice());
            reduced = Self(lanes);
        }
        reduced
    }
}

#[cold]
fn reduce_large_angles<T: Float>(angles: &mut [T]) {
    for angle in angles.iter_mut().filter(|angle| angle.cast::<f64>().abs() > ANGLE_LIMIT) {
        let (sine, cosine) = angle.cast::<f64>().sin_cos();
        *angle = T::from_f64(sine.atan2(cosine));
    }
}
