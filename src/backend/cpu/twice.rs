//! Two vectors as one number.
//!
//! A polynomial is a chain in which each step waits for the last. Two chains side by side keep the processor busy, and
//! share the loads of their constants.

use super::simd::{Float, Lanes, Simd, operators};
use crate::pointwise::real::Real;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Twice<R>(pub R, pub R);

impl<S: Simd, T: Float> Twice<Lanes<S, T>> {
    /// Loads up to `len` elements. The second vector lies `gap` after the first.
    ///
    /// # Safety
    /// As for [`Lanes::load`].
    #[inline(always)]
    pub unsafe fn load(simd: S, from: *const T, gap: usize, len: usize) -> Self {
        // SAFETY: passed on to the caller.
        unsafe {
            let first = Lanes::load(simd, from, len);
            Self(
                first,
                if len > Lanes::<S, T>::LEN {
                    Lanes::load(simd, from.add(gap), len - Lanes::<S, T>::LEN)
                } else {
                    first
                },
            )
        }
    }

    /// The same vectors. The compiler must have both by this point, and so cannot finish one chain before the other.
    #[inline(always)]
    fn in_step(self) -> Self {
        // SAFETY: a vector is its lanes, and only AVX-512 and AVX2 have native vectors of 64 and 32 bytes.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::mem::transmute_copy as cast;
            match size_of::<Lanes<S, T>>() {
                64 => return cast(&meet_64(cast(&self.0), cast(&self.1))),
                32 => return cast(&meet_32(cast(&self.0), cast(&self.1))),
                _ => {}
            }
        }
        self
    }

    /// The first `len` lanes, with `fill` in the others.
    #[inline(always)]
    pub fn first(self, len: usize, fill: f64) -> Self {
        Self(self.0.first(len, fill), self.1.first(len.saturating_sub(Lanes::<S, T>::LEN), fill))
    }

    /// # Safety
    /// As for [`Lanes::store`].
    #[inline(always)]
    pub unsafe fn store(self, to: *mut T, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe {
            if len >= 2 * Lanes::<S, T>::LEN {
                return to.cast::<[Lanes<S, T>; 2]>().write_unaligned([self.0, self.1]);
            }
            // Were the second vector stored in a branch of its own, the compiler would also compute it there.
            let [first, second] = std::hint::black_box([self.0, self.1]);
            first.store(to, len);
            if len > Lanes::<S, T>::LEN {
                second.store(to.add(Lanes::<S, T>::LEN), len - Lanes::<S, T>::LEN);
            }
        }
    }
}

macro_rules! meeting {
    ($name:ident, $feature:literal, $vector:ident, $register:ident) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = $feature)]
        #[inline]
        fn $name(mut a: std::arch::x86_64::$vector, mut b: std::arch::x86_64::$vector) -> [std::arch::x86_64::$vector; 2] {
            // SAFETY: the instruction is only a comment.
            unsafe { std::arch::asm!("/* {} {} */", inout($register) a, inout($register) b, options(pure, nomem, nostack, preserves_flags)) };
            [a, b]
        }
    };
}

meeting!(meet_32, "avx", __m256, ymm_reg);
meeting!(meet_64, "avx512f", __m512, zmm_reg);

/// Methods that apply to each half.
macro_rules! halves {
    ($($method:ident($($other:ident),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $method(self $(, $other: Self)*) -> $result {
            Twice(self.0.$method($($other.0),*), self.1.$method($($other.1),*))
        }
    )*};
}

operators!(Twice<Lanes<S, T>> { 0, 1 });

impl<S: Simd, T: Float> Real for Twice<Lanes<S, T>> {
    type Mask = Twice<<Lanes<S, T> as Real>::Mask>;

    #[inline(always)]
    fn is_double(self) -> bool {
        self.0.is_double()
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self(self.0.constant(value), self.0.constant(value))
    }

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(Real::select(mask.0, yes.0, no.0), Real::select(mask.1, yes.1, no.1))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0.mul_add(factor.0, addend.0), self.1.mul_add(factor.1, addend.1)).in_step()
    }

    halves! {
        abs() -> Self;
        floor() -> Self;
        round() -> Self;
        copysign(sign) -> Self;
        less(other) -> Self::Mask;
        equal(other) -> Self::Mask;
        power_of_two() -> Self;
        exponent() -> Self;
        significand() -> Self;
        reduce_angle() -> Self;
    }
}
