//! Transcendental functions, written once over [`Real`]: SIMD vectors run them, and [`super::Expr`] records them.
//!
//! Each is within 4 units in the last place, apart from `pow` and the far tail of `erfc`, whose error grows with the
//! argument. None needs a fused multiply-add, or rounding in a set order, since shader compilers promise neither.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, SQRT_2};
use std::ops::{Add, Div, Mul, Neg, Sub};

/// The arithmetic that the functions below are made of.
pub trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    type Mask: Copy;

    fn is_double(self) -> bool;
    fn constant(self, value: f64) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn floor(self) -> Self;
    fn round(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn less(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// Two to the power of a whole number in the range of normal exponents.
    fn power_of_two(self) -> Self;
    /// The exponent of a positive normal number.
    fn exponent(self) -> Self;
    /// The significand, in `[1, 2)`, of a positive normal number.
    fn significand(self) -> Self;
    /// An equivalent angle no larger than [`ANGLE_LIMIT`], which leaves smaller ones as they are.
    fn reduce_angle(self) -> Self;

    #[inline(always)]
    fn below(self, limit: f64) -> Self::Mask {
        self.less(self.constant(limit))
    }

    #[inline(always)]
    fn above(self, limit: f64) -> Self::Mask {
        self.constant(limit).less(self)
    }

    #[inline(always)]
    fn is(self, value: f64) -> Self::Mask {
        self.equal(self.constant(value))
    }

    /// `value` where the mask is set, and `self` elsewhere.
    #[inline(always)]
    fn unless(self, mask: Self::Mask, value: f64) -> Self {
        Self::select(mask, self.constant(value), self)
    }

    /// The first argument in single precision, the second in double.
    #[inline(always)]
    fn by_precision<T>(self, single: T, double: T) -> T {
        if self.is_double() { double } else { single }
    }
}

/// Angles up to this size are reduced exactly by the split constants in `sin_quadrant`.
pub const ANGLE_LIMIT: f64 = 8192.0;

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_145_751_953_125;
const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// Builds the table of a power series from the formula for term `k`.
macro_rules! series {
    ($name:ident, |$k:ident| $term:expr) => {
        const $name: [f64; 21] = {
            let (mut terms, mut $k) = ([0.0; 21], 0);
            while $k < terms.len() {
                terms[$k] = $term;
                $k += 1;
            }
            terms
        };
    };
}

const fn factorial(n: usize) -> f64 {
    if n == 0 { 1.0 } else { n as f64 * factorial(n - 1) }
}

const fn alternating(k: usize) -> f64 {
    if k.is_multiple_of(2) { 1.0 } else { -1.0 }
}

series!(EXP, |k| 1.0 / factorial(k));
series!(SIN, |k| alternating(k) / factorial(2 * k + 1));
series!(COS, |k| alternating(k) / factorial(2 * k));
series!(ATANH, |k| 1.0 / (2 * k + 1) as f64);
series!(ATAN, |k| alternating(k) / (2 * k + 1) as f64);
series!(ERF, |k| FRAC_2_SQRT_PI * alternating(k) / (factorial(k) * (2 * k + 1) as f64));

// Printed by tools/fit_erfc.py.
/// Off by at most 6e-09.
const ERFC_SINGLE: [f64; 11] = [
    0.5107913557007367,
    0.3435803066371334,
    0.13973580457016105,
    0.018221864267738606,
    -0.010752283731483073,
    -0.003244285673081426,
    0.0015312693731728219,
    0.0004319721597721123,
    -0.00030213191473101015,
    -3.727047200585619e-05,
    4.3404950790140806e-05,
];
/// Off by at most 2e-18.
const ERFC_DOUBLE: [f64; 27] = [
    0.5107913526210115,
    0.3435803422069053,
    0.13973604627802688,
    0.01822111575343742,
    -0.010755330944712743,
    -0.0032395925337853726,
    0.0015453060288590438,
    0.00041864802963567193,
    -0.0003315367434053854,
    -1.718570069351607e-05,
    7.223530339228658e-05,
    -1.7074563335178523e-05,
    -1.0847738953350827e-05,
    8.060933929178378e-06,
    -5.64197318775908e-07,
    -1.8231031443978693e-06,
    1.0049057485442134e-06,
    7.209123025963276e-10,
    -2.932986200052535e-07,
    1.6124444963790316e-07,
    8.324617703418224e-09,
    -5.6173980276334676e-08,
    2.0773190555619316e-08,
    7.153583203192225e-09,
    -5.806269001518531e-09,
    1.4562057638966833e-10,
    3.8089818601971163e-10,
];

/// The polynomial with these coefficients, lowest power first.
#[inline(always)]
pub fn polynomial<R: Real>(x: R, coefficients: &[f64]) -> R {
    let mut sum = x.constant(coefficients[coefficients.len() - 1]);
    for &coefficient in coefficients.iter().rev().skip(1) {
        sum = sum.mul_add(x, x.constant(coefficient));
    }
    sum
}

#[inline(always)]
fn clamp<R: Real>(x: R, low: f64, high: f64) -> R {
    x.unless(x.below(low), low).unless(x.above(high), high)
}

/// `n` and `e^r - 1` such that `x = n ln 2 + r`.
#[inline(always)]
fn exp_parts<R: Real>(x: R) -> (R, R) {
    let n = (x * LOG2_E).round();
    let r = n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2_HIGH), x));
    (n, (r * r).mul_add(polynomial(r, &EXP[2..x.by_precision(8, 14)]), r))
}

/// `x 2^n` in two steps, so that results overflow and become subnormal as they should.
#[inline(always)]
fn scale<R: Real>(x: R, n: R) -> R {
    let n = clamp(n, x.by_precision(-250.0, -2040.0), x.by_precision(250.0, 2040.0));
    let half = (n * 0.5).floor();
    x * half.power_of_two() * (n - half).power_of_two()
}

#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    let limit = x.by_precision(110.0, 750.0);
    let (n, excess) = exp_parts(clamp(x, -limit, limit));
    let half = (n * 0.5).floor();
    let first = half.power_of_two();
    excess.mul_add(first, first) * (n - half).power_of_two()
}

/// A quicker `exp` for arguments that are at most about zero. Subnormal results become zero.
#[inline(always)]
pub fn exp_of_negative<R: Real>(x: R) -> R {
    let (n, excess) = exp_parts(x);
    let power = n.power_of_two();
    excess.mul_add(power, power).unless(x.below(x.by_precision(-87.0, -708.0)), 0.0)
}

#[inline(always)]
pub fn exp2<R: Real>(x: R) -> R {
    let x = clamp(x, -2000.0, 2000.0);
    let n = x.round();
    scale(polynomial((x - n) * LN_2, &EXP[..x.by_precision(8, 14)]), n)
}

#[inline(always)]
pub fn expm1<R: Real>(x: R) -> R {
    let (n, excess) = exp_parts(clamp(x, -50.0, x.by_precision(88.9, 709.9)));
    let half_power = (n - 1.0).power_of_two();
    R::select(n.is(0.0), excess, excess.mul_add(half_power, half_power - 0.5) * 2.0)
}

#[inline(always)]
pub fn tanh<R: Real>(x: R) -> R {
    let size = x.abs();
    let (n, excess) = exp_parts(size.unless(size.above(20.0), 20.0) * 2.0);
    let power = n.power_of_two();
    let grown = excess.mul_add(power, power - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

#[inline(always)]
pub fn sigmoid<R: Real>(x: R) -> R {
    let small = exp_of_negative(-x.abs());
    small.unless(x.above(0.0), 1.0) / (small + 1.0)
}

/// `ln((1 + s) / (1 - s))` for `|s| < 0.172`.
#[inline(always)]
fn log_ratio<R: Real>(s: R) -> R {
    let (twice, square) = (s * 2.0, s * s);
    (twice * square).mul_add(polynomial(square, &ATANH[1..s.by_precision(5, 11)]), twice)
}

/// `e` and `s` such that `x = 2^e (1 + s) / (1 - s)`, for a positive finite `x`.
#[inline(always)]
fn log_parts<R: Real>(x: R) -> (R, R) {
    let subnormal = x.below(x.by_precision(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let normal = R::select(subnormal, x * 2f64.powi(60), x);
    let (m, e) = (normal.significand(), normal.exponent());
    let e = R::select(subnormal, e - 60.0, e);
    let high = m.above(SQRT_2);
    let m = R::select(high, m * 0.5, m);
    (R::select(high, e + 1.0, e), (m - 1.0) / (m + 1.0))
}

/// Gives a logarithm its values at zero, infinity, NaN and negative numbers.
#[inline(always)]
fn finish_log<R: Real>(x: R, result: R) -> R {
    let result = R::select(x.below(f64::INFINITY), result, x);
    result.unless(x.is(0.0), f64::NEG_INFINITY).unless(x.below(0.0), f64::NAN)
}

#[inline(always)]
fn log_from_parts<R: Real>(e: R, s: R) -> R {
    e.mul_add(e.constant(LN_2_HIGH), e.mul_add(e.constant(LN_2_LOW), log_ratio(s)))
}

#[inline(always)]
pub fn log<R: Real>(x: R) -> R {
    let (e, s) = log_parts(x);
    finish_log(x, log_from_parts(e, s))
}

#[inline(always)]
pub fn log2<R: Real>(x: R) -> R {
    let (e, s) = log_parts(x);
    finish_log(x, log_ratio(s).mul_add(x.constant(LOG2_E), e))
}

#[inline(always)]
pub fn log1p<R: Real>(x: R) -> R {
    let (e, s) = log_parts(x + 1.0);
    finish_log(x + 1.0, log_from_parts(e, R::select(e.is(0.0), x / (x + 2.0), s)))
}

#[inline(always)]
fn is_even<R: Real>(x: R) -> R::Mask {
    ((x * 0.5).floor() * 2.0).equal(x)
}

/// `|x|^y` for finite, non-zero `x`. The whole part of `y` times the exponent of `x` is kept exact.
#[inline(always)]
fn positive_pow<R: Real>(x: R, y: R) -> R {
    let (e, s) = log_parts(x);
    let y = clamp(y, -1e30, 1e30);
    let coarse = (y * 16.0).round() * 0.0625;
    let whole = (coarse * e).round();
    let rest = (y * LOG2_E).mul_add(log_ratio(s), (y - coarse).mul_add(e, coarse * e - whole));
    let n = rest.round();
    scale(polynomial((rest - n) * LN_2, &EXP[..x.by_precision(8, 14)]), n + whole)
}

#[inline(always)]
pub fn pow<R: Real>(x: R, y: R) -> R {
    let size = x.abs();
    let at_zero = x.constant(0.0).unless(y.below(0.0), f64::INFINITY);
    let at_infinity = x.constant(0.0).unless(y.above(0.0), f64::INFINITY);
    let mut result = R::select(size.is(0.0), at_zero, positive_pow(size, y));
    result = R::select(size.is(f64::INFINITY), at_infinity, result);

    // Small whole exponents multiply out, so that 3² is exactly 9.
    let (mut product, mut square, mut bits) = (x.constant(1.0), size, y);
    for _ in 0..5 {
        product = R::select(is_even(bits), product, product * square);
        (square, bits) = (square * square, (bits * 0.5).floor());
    }
    let whole = y.floor().equal(y);
    result = R::select(whole, R::select(bits.is(0.0), product, result), result);

    let signed = R::select(is_even(y), result, result.copysign(x));
    let fractional = result.unless(x.unless(size.is(f64::INFINITY), 0.0).below(0.0), f64::NAN);
    result = R::select(whole, signed, fractional);
    result = R::select(x.equal(x), R::select(y.equal(y), result, y), x);
    result.unless(y.is(0.0), 1.0).unless(x.is(1.0), 1.0)
}

/// The sine of `x` plus a number of quarter turns.
#[inline(always)]
fn sin_quadrant<R: Real>(x: R, quarter_turns: f64) -> R {
    const QUARTER_TURN: [f64; 4] = [1.5703125, 0.0004837512969970703, 7.549533620476723e-08, 2.563344151594519e-12];
    let mut r = x.reduce_angle();
    let n = (r * FRAC_2_PI).round();
    for part in QUARTER_TURN {
        r = n.mul_add(x.constant(-part), r);
    }
    let square = r * r;
    let sine = (r * square).mul_add(polynomial(square, &SIN[1..x.by_precision(5, 9)]), r);
    let cosine = polynomial(square, &COS[..x.by_precision(6, 9)]);
    let n = n + quarter_turns;
    let value = R::select(is_even(n), sine, cosine);
    R::select(is_even((n * 0.5).floor()), value, -value)
}

#[inline(always)]
pub fn sin<R: Real>(x: R) -> R {
    sin_quadrant(x, 0.0)
}

#[inline(always)]
pub fn cos<R: Real>(x: R) -> R {
    sin_quadrant(x, 1.0)
}

#[inline(always)]
pub fn atan<R: Real>(x: R) -> R {
    let size = x.abs();
    let (middle, far) = (size.above(SQRT_2 - 1.0), size.above(SQRT_2 + 1.0));
    let numerator = R::select(middle, size - 1.0, size).unless(far, -1.0);
    let r = numerator / R::select(far, size, R::select(middle, size + 1.0, x.constant(1.0)));
    let start = x.constant(0.0).unless(middle, FRAC_PI_4).unless(far, FRAC_PI_2);
    r.mul_add(polynomial(r * r, &ATAN[..x.by_precision(9, 21)]), start).copysign(x)
}

/// `erfc(|x|) exp(x²)`.
#[inline(always)]
fn scaled_erfc<R: Real>(x: R) -> R {
    let t = x.constant(2.0) / (x.abs() + 2.0);
    let u = t.mul_add(x.constant(2.0), x.constant(-1.0));
    // Each step of a polynomial waits for the last, so two parts side by side are quicker.
    let coefficients = x.by_precision(&ERFC_SINGLE[..], &ERFC_DOUBLE[..]);
    let ((low, high), square) = (coefficients.split_at(4), u * u);
    t * polynomial(u, high).mul_add(square * square, polynomial(u, low))
}

/// `erfc(|x|)`.
#[inline(always)]
pub fn erfc_tail<R: Real>(x: R) -> R {
    exp_of_negative(-x * x) * scaled_erfc(x)
}

#[inline(always)]
pub fn erf<R: Real>(x: R) -> R {
    let near_zero = x * polynomial(x * x, &ERF[..x.by_precision(8, 15)]);
    R::select(x.abs().below(0.75), near_zero, (x.constant(1.0) - erfc_tail(x)).copysign(x))
}

/// The chance that a standard normal draw is below `x`.
#[inline(always)]
pub fn normal_cdf<R: Real>(x: R) -> R {
    let tail = erfc_tail(x * FRAC_1_SQRT_2) * 0.5;
    R::select(x.below(0.0), tail, x.constant(1.0) - tail)
}

/// The derivative of `x * normal_cdf(x)`, whose two terms share one exponential.
#[inline(always)]
pub fn gelu_slope<R: Real>(x: R) -> R {
    let size = x.abs() * FRAC_1_SQRT_2;
    let below_zero = exp_of_negative(-size * size) * size.mul_add(x.constant(-FRAC_2_SQRT_PI), scaled_erfc(size)) * 0.5;
    R::select(x.below(0.0), below_zero, x.constant(1.0) - below_zero)
}
