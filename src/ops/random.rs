//! Random numbers. One seed gives the same draws on every device and any number of threads.

use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::promotion::{args, require_float};
use crate::backend::{Array, Operand, RandomStream};
use crate::base::{DType, Device, Result, ensure};
use crate::pointwise::{Class, Formula, formula};
use crate::tensor::Tensor;

/// A place in a stream of random numbers.
pub struct Generator(Mutex<RandomStream>);

impl Generator {
    /// The start of the stream that `seed` names.
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(RandomStream { seed, first_block: 0 }))
    }

    /// A seed that differs from run to run.
    pub fn fresh_seed() -> u64 {
        RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
    }

    /// The process's own generator, which starts from a fresh seed.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<Generator> = LazyLock::new(|| Generator::new(Generator::fresh_seed()));
        &GLOBAL
    }

    /// The seed, and how far the stream has been read.
    pub fn state(&self) -> RandomStream {
        *self.0.lock()
    }

    /// Moves to a place that [`Generator::state`] gave.
    pub fn set_state(&self, state: RandomStream) {
        *self.0.lock() = state;
    }

    /// Moves to the start of another stream.
    pub fn manual_seed(&self, seed: u64) {
        self.set_state(RandomStream { seed, first_block: 0 });
    }

    /// Uniform `float32` or `float64` in `[0, 1)`, or non-negative `int64`.
    fn draw(&self, shape: &[usize], dtype: DType, device: Device) -> Result<Array> {
        let out = Array::empty(shape, dtype, device)?;
        if out.numel() > 0 {
            let mut state = self.0.lock();
            let stream = *state;
            state.first_block = stream.first_block.wrapping_add(out.buffer.len.div_ceil(16) as u64);
            drop(state);
            out.backend()?.random(stream, &out)?;
        }
        Ok(out)
    }

    /// Draws, and passes each draw and the further operands through a formula.
    fn sample(
        &self,
        formula: &Formula,
        more: &[Operand],
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let draws = self.draw(shape, if dtype.is_float() { dtype.widened() } else { DType::I64 }, device)?;
        let out = if draws.dtype == dtype { draws.clone() } else { Array::empty(shape, dtype, device)? };
        out.assign_map(formula, Class::of(draws.dtype), &[&[Operand::Array(&draws)], more].concat())?;
        Ok(out.into())
    }

    /// Floating-point numbers drawn evenly from `low` up to, but not including, `high`.
    pub fn uniform(&self, low: f64, high: f64, shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        ensure!(dtype.is_float(), NotImplemented, "uniform is not implemented for {dtype}: use randint");
        ensure!(low <= high && (high - low).is_finite(), Runtime, "uniform: [{low}, {high}) is not a finite range");
        if (low, high) == (0.0, 1.0) && !dtype.is_half() {
            return self.draw(shape, dtype, device).map(Tensor::from);
        }
        let bounds = [low, high].map(|bound| Operand::Scalar(bound.into()));
        let out =
            self.sample(formula!("uniform", |u, low, high| u.mul_add(high - low, low)), &bounds, shape, dtype, device)?;
        // Rounding may have reached the upper bound.
        let [low, high] = [low, high].map(|bound| Operand::Scalar(crate::Scalar::Float(bound).rounded_to(dtype)));
        let wrap = formula!("uniform", |x, low, high| x.lt(high).choose(x, low));
        out.array().assign_map(wrap, Class::of(dtype), &[Operand::Array(out.array()), low, high])?;
        Ok(out)
    }

    /// Normally distributed numbers, by the Box-Muller transform.
    pub fn normal(&self, mean: f64, deviation: f64, shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        ensure!(dtype.is_float(), NotImplemented, "normal is not implemented for {dtype}");
        ensure!(deviation >= 0.0, Runtime, "normal: expects std >= 0.0, but found std {deviation}");
        let turns = self.draw(shape, dtype.widened(), device)?;
        let formula = formula!("normal", |u, turn, mean, deviation| (((1.0 - u).log() * -2.0).sqrt()
            * (turn * TAU).cos())
        .mul_add(deviation, mean));
        self.sample(
            formula,
            &[Operand::Array(&turns), Operand::Scalar(mean.into()), Operand::Scalar(deviation.into())],
            shape,
            dtype,
            device,
        )
    }

    /// Whole numbers drawn evenly from `low` up to, but not including, `high`.
    pub fn integers(&self, low: i64, high: i64, shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        ensure!(low < high, Runtime, "randint: low must be less than high, but found {low} and {high}");
        let holds = |value: i64| match crate::Scalar::Int(value).rounded_to(dtype) {
            crate::Scalar::Float(rounded) => rounded.is_finite(),
            rounded => rounded.to::<i64>() == value,
        };
        ensure!(holds(low) && holds(high - 1), Runtime, "randint: [{low}, {high}) is out of bounds for {dtype}");
        let Some(span) = high.checked_sub(low) else {
            // More than 63 bits of range: two draws cover it.
            let (half, coin) = (high / 2 - low / 2, self.integers(0, 2, shape, DType::I64, device)?);
            let even = self.integers(low / 2, low / 2 + half - 1, shape, DType::I64, device)?;
            return even.mul(2)?.add(&coin)?.to_dtype(dtype);
        };
        let formula = formula!("randint", |bits, span, low| bits.fmod(span) + low);
        self.sample(formula, &[span, low].map(|value| Operand::Scalar(value.into())), shape, DType::I64, device)?
            .to_dtype(dtype)
    }

    /// The numbers below `count` in a random order, as `int64`.
    pub fn permutation(&self, count: usize, device: Device) -> Result<Tensor> {
        Tensor::from(self.draw(&[count], DType::I64, device)?).argsort(0, false)
    }
}

impl Tensor {
    /// Zeroes each element with chance `p`, and scales the others to keep the mean.
    pub fn dropout(&self, p: f64, generator: &Generator) -> Result<Self> {
        ensure!((0.0..=1.0).contains(&p), Value, "dropout probability has to be between 0 and 1, but got {p}");
        require_float("dropout", self)?;
        let kept = Self::from(generator.draw(self.shape(), DType::F32, self.device())?).ge(p)?;
        let scale = if p < 1.0 { (1.0 - p).recip() } else { 0.0 };
        formula!("dropout", |x, kept, scale| x * (kept * scale)).apply(args![self, &kept, scale])
    }
}
