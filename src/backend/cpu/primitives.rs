//! The loops that run one step of a program over a block of elements.

use fearless_simd::prelude::*;

use super::simd::{Float, Lanes, Number, load, prefetch_run, store, with_simd};
use super::twice::Twice;
use crate::base::Element;
use crate::pointwise::Op;
use crate::pointwise::real::{self, Real};

/// The most lanes that a vector has.
pub const WIDEST: usize = 16;

/// A block of inputs. With a mask of 0 it is [`WIDEST`] copies of one value, and with all bits set a plain run.
#[derive(Clone, Copy)]
pub struct Block<T> {
    pub start: *const T,
    pub mask: usize,
}

impl<T> Block<T> {
    /// Loads up to a vector of `len` elements, and moves on by a vector.
    ///
    /// # Safety
    /// As for [`load`].
    #[inline(always)]
    unsafe fn take<S: Simd, V: SimdBase<S, Element = T>>(&mut self, simd: S, len: usize) -> V {
        let next = self.start.wrapping_add(V::LEN & self.mask);
        // SAFETY: passed on to the caller.
        unsafe { load(simd, std::mem::replace(&mut self.start, next), len) }
    }
}

/// What one step reads and writes.
pub struct Call<T> {
    pub inputs: [Block<T>; 3],
    pub out: *mut T,
    pub len: usize,
    /// Where the next tile probably lies. A slow step asks for it, so that memory and arithmetic overlap.
    pub upcoming: [*const T; 3],
}

/// A class that the CPU computes in.
pub trait Compute: Number {
    /// # Safety
    /// The inputs that `op` takes must be readable and `out` writable, for `len` elements.
    unsafe fn run(op: Op, call: &Call<Self>);
}

/// Defines the loop for one step.
macro_rules! each {
    ($simd:ident, $call:ident, $V:ty, $wrap:expr, |$($input:ident),+| $body:expr) => {{
        let ([$(mut $input),+, ..], mut out, mut left) = ($call.inputs, $call.out, $call.len);
        macro_rules! one_vector {
            ($count:expr) => {{
                // SAFETY: the promise of `Compute::run`. Loads and stores stop at its length.
                let ($($input,)+) = unsafe { ($($wrap($input.take::<S, $V>($simd, $count)),)+) };
                let result = $body;
                // SAFETY: as above.
                unsafe { store::<S, $V>(result, out, $count) };
                (out, left) = (out.wrapping_add($count), left - $count);
            }};
        }
        // For a single instruction, counting the vectors one by one would be most of the work.
        while left >= 4 * <$V>::LEN {
            for _ in 0..4 {
                one_vector!(<$V>::LEN);
            }
        }
        while left > 0 {
            one_vector!(left.min(<$V>::LEN));
        }
    }};
}

/// Applies a function of two scalars lane by lane, for what no instruction does.
#[inline(always)]
fn lane_by_lane<S: Simd, V: SimdBase<S>>(mut a: V, b: V, f: impl Fn(V::Element, V::Element) -> V::Element) -> V {
    for (a, &b) in a.as_mut_slice().iter_mut().zip(b.as_slice()) {
        *a = f(*a, b);
    }
    a
}

#[inline(always)]
pub fn maximum<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
    (a.simd_gt(b) | a.simd_ne(a)).select(a, b)
}

#[inline(always)]
pub fn minimum<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
    (a.simd_lt(b) | a.simd_ne(a)).select(a, b)
}

/// The steps that integers and floats share.
#[inline(always)]
fn run_common<S: Simd, T: Number>(simd: S, op: Op, call: &Call<T>) {
    macro_rules! step {
        ($($closure:tt)+) => { each!(simd, call, T::Vector<S>, std::convert::identity, $($closure)+) };
    }
    let (zero, one) = (T::Vector::<S>::splat(simd, T::from_i64(0)), T::Vector::<S>::splat(simd, T::from_i64(1)));
    match op {
        Op::Add => step!(|a, b| a + b),
        Op::Sub => step!(|a, b| a - b),
        Op::Mul => step!(|a, b| a * b),
        Op::Abs => step!(|x| x.abs()),
        Op::Maximum => step!(|a, b| maximum(a, b)),
        Op::Minimum => step!(|a, b| minimum(a, b)),
        Op::Eq => step!(|a, b| a.simd_eq(b).select(one, zero)),
        Op::Ne => step!(|a, b| a.simd_eq(b).select(zero, one)),
        Op::Lt => step!(|a, b| a.simd_lt(b).select(one, zero)),
        Op::Le => step!(|a, b| a.simd_le(b).select(one, zero)),
        Op::Where => step!(|condition, a, b| condition.simd_eq(zero).select(b, a)),
        _ => unreachable!("{op:?} is not a primitive of {}", T::DTYPE),
    }
}

#[inline(always)]
fn run_float<S: Simd, T: Float>(simd: S, op: Op, call: &Call<T>) {
    macro_rules! step {
        (|$($input:ident),+| $body:expr) => { each!(simd, call, T::Floats<S>, Lanes::<S, T>, |$($input),+| $body.0) };
    }
    // The last, partial vectors of a long function share its body, which keeps the code small.
    macro_rules! function {
        ($function:ident($($input:ident),+)) => {{
            let (&[$($input),+, ..], lanes) = (&call.inputs, Lanes::<S, T>::LEN);
            let (out, len, mut at) = (call.out, call.len, 0);
            while at < len {
                call.upcoming.iter().for_each(|start| prefetch_run(start.wrapping_add(at), 2 * lanes));
                // SAFETY: the promise of `Compute::run`. Loads and stores stop at `len`.
                unsafe {
                    real::$function($(Twice::load(simd, $input.start.add(at & $input.mask), lanes & $input.mask, len - at)),+)
                        .store(out.add(at), len - at)
                };
                at += 2 * lanes;
            }
        }};
    }
    match op {
        Op::Div => step!(|a, b| a / b),
        Op::MulAdd => step!(|a, b, c| a.mul_add(b, c)),
        Op::Neg => step!(|x| -x),
        Op::Sqrt => step!(|x| x.sqrt()),
        Op::Floor => step!(|x| x.floor()),
        Op::Round => step!(|x| x.round()),
        Op::Trunc => step!(|x| Lanes::<S, T>(x.0.trunc())),
        Op::CopySign => step!(|a, b| a.copysign(b)),
        Op::Fmod => step!(|a, b| fmod(a, b)),
        Op::PowerOfTwo => step!(|x| x.power_of_two()),
        Op::Exponent => step!(|x| x.exponent()),
        Op::Significand => step!(|x| x.significand()),
        Op::ReduceAngle => step!(|x| x.reduce_angle()),
        Op::Exp => function!(exp(x)),
        Op::Exp2 => function!(exp2(x)),
        Op::Expm1 => function!(expm1(x)),
        Op::Log => function!(log(x)),
        Op::Log2 => function!(log2(x)),
        Op::Log1p => function!(log1p(x)),
        Op::Sin => function!(sin(x)),
        Op::Cos => function!(cos(x)),
        Op::Atan => function!(atan(x)),
        Op::Tanh => function!(tanh(x)),
        Op::Sigmoid => function!(sigmoid(x)),
        Op::Erf => function!(erf(x)),
        Op::ErfcTail => function!(erfc_tail(x)),
        Op::NormalCdf => function!(normal_cdf(x)),
        Op::GeluSlope => function!(gelu_slope(x)),
        Op::Pow => function!(pow(a, b)),
        _ => run_common(simd, op, call),
    }
}

/// Exact: one fused multiply-add while the quotient is small, and the library's loop beyond that.
#[inline(always)]
fn fmod<S: Simd, T: Float>(a: Lanes<S, T>, b: Lanes<S, T>) -> Lanes<S, T> {
    let (size, divisor) = (a.abs(), b.abs());
    let quotient = (size / divisor).floor();
    let usual = quotient.below(1e6) & divisor.below(f64::INFINITY);
    if !usual.all_true() {
        return Lanes(lane_by_lane(a.0, b.0, |a, b| T::from_f64(a.cast::<f64>() % b.cast::<f64>())));
    }
    let rest = Lanes((-quotient).0.mul_add_precise(divisor.0, size.0));
    Real::select(rest.below(0.0), rest + divisor, rest).copysign(a)
}

fn gcd(mut a: i64, mut b: i64) -> i64 {
    while b != 0 {
        (a, b) = (b, a.wrapping_rem(b));
    }
    a.wrapping_abs()
}

fn integer_pow(mut base: i64, mut exponent: i64) -> i64 {
    if exponent < 0 {
        return if base.unsigned_abs() != 1 {
            0
        } else if exponent % 2 == 0 {
            1
        } else {
            base
        };
    }
    let mut result = 1i64;
    while exponent > 0 {
        result = if exponent % 2 == 1 { result.wrapping_mul(base) } else { result };
        (base, exponent) = (base.wrapping_mul(base), exponent / 2);
    }
    result
}

#[inline(always)]
fn run_integer<S: Simd, V: SimdInt<S, Element: Number>>(simd: S, op: Op, call: &Call<V::Element>) {
    macro_rules! step {
        (scalar $f:expr) => { step!(|a, b| lane_by_lane(a, b, |a, b| Element::from_i64($f(a.cast(), b.cast())))) };
        ($($closure:tt)+) => { each!(simd, call, V, std::convert::identity, $($closure)+) };
    }
    let zero = V::splat(simd, Element::from_i64(0));
    let top_bit = V::splat(simd, Element::from_i64(8 * size_of::<V::Element>() as i64 - 1));
    match op {
        Op::MulAdd => step!(|a, b, c| a * b + c),
        Op::Neg => step!(|x| zero - x),
        Op::Floor | Op::Round | Op::Trunc => step!(|x| x),
        Op::BitwiseAnd => step!(|a, b| a & b),
        Op::BitwiseOr => step!(|a, b| a | b),
        Op::BitwiseXor => step!(|a, b| a ^ b),
        Op::ShiftLeft => step!(|a, count| (count & top_bit).simd_eq(count).select(a << (count & top_bit), zero)),
        Op::ShiftRight => step!(|a, count| a >> (count & top_bit).simd_eq(count).select(count, top_bit)),
        Op::Div => step!(scalar |a: i64, b: i64| if b == 0 { 0 } else { a.wrapping_div(b) }),
        Op::Fmod => step!(scalar |a: i64, b: i64| a.checked_rem(b).unwrap_or(0)),
        Op::Gcd => step!(scalar gcd),
        Op::IntegerPow => step!(scalar integer_pow),
        _ => run_common(simd, op, call),
    }
}

macro_rules! classes {
    ($($type:ty => $run:ident),*) => {$(
        impl Compute for $type {
            unsafe fn run(op: Op, call: &Call<Self>) {
                with_simd!(simd => $run(simd, op, call))
            }
        }
    )*};
}

#[inline(always)]
fn run_i32<S: Simd>(simd: S, op: Op, call: &Call<i32>) {
    run_integer::<S, S::i32s>(simd, op, call);
}

#[inline(always)]
fn run_i64<S: Simd>(simd: S, op: Op, call: &Call<i64>) {
    run_integer::<S, S::i64s>(simd, op, call);
}

classes!(f32 => run_float, f64 => run_float, i32 => run_i32, i64 => run_i64);

/// Evaluates the body with `$T` standing for the class's type.
macro_rules! with_class {
    ($class:expr, $T:ident => $body:expr) => {
        with_class!(@match $class, $T, $body, F32 f32, F64 f64, I32 i32, I64 i64)
    };
    (@match $class:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $class {
            $($crate::pointwise::Class::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

pub(super) use with_class;
