//! New tensors.

use crate::backend::{Array, Operand};
use crate::base::{DType, Device, Result, Scalar, ensure};
use crate::pointwise::{Class, formula};
use crate::tensor::Tensor;

impl Tensor {
    /// A tensor whose elements are not yet set.
    pub fn empty(shape: &[usize], dtype: DType, device: Device) -> Result<Self> {
        Array::empty(shape, dtype, device).map(Self::from)
    }

    /// A tensor with one value throughout.
    pub fn full(shape: &[usize], value: impl Into<Scalar>, dtype: DType, device: Device) -> Result<Self> {
        let value = value.into();
        value.check_fits(dtype)?;
        let out = Self::empty(shape, dtype, device)?;
        out.array().fill(value)?;
        Ok(out)
    }

    /// A tensor of zeros.
    pub fn zeros(shape: &[usize], dtype: DType, device: Device) -> Result<Self> {
        Self::full(shape, 0, dtype, device)
    }

    /// [`Tensor::full`] with this tensor's dtype and device.
    pub fn new_full(&self, shape: &[usize], value: impl Into<Scalar>) -> Result<Self> {
        Self::full(shape, value, self.dtype(), self.device())
    }

    /// One zero of this tensor's dtype and device, broadcast to `shape`.
    pub(super) fn zeros_as(&self, shape: &[usize]) -> Result<Self> {
        self.new_full(&[], 0)?.broadcast_to(shape)
    }

    /// The numbers from `start`, in steps of `step`, that come before `end`.
    pub fn arange(start: Scalar, end: Scalar, step: Scalar, dtype: DType, device: Device) -> Result<Self> {
        // As in PyTorch, `int64` rounds the three numbers before it counts, and other integers only after.
        let [start, end, step] = [start, end, step].map(|value| {
            if dtype == DType::I64 && value.to::<f64>().is_finite() { value.rounded_to(dtype) } else { value }
        });
        let [first, last, stride] = [start, end, step].map(Scalar::to::<f64>);
        ensure!(dtype != DType::Bool, NotImplemented, "arange is not implemented for bool");
        ensure!(stride != 0.0 && !stride.is_nan(), Runtime, "arange: the step must be nonzero");
        ensure!(
            first.is_finite() && last.is_finite(),
            Runtime,
            "arange: the range from {start} to {end} is not finite"
        );
        ensure!(
            (last - first) * stride >= 0.0,
            Runtime,
            "arange: a step of {step} does not lead from {start} to {end}"
        );
        let whole = [start, end, step].iter().all(|value| !matches!(value, Scalar::Float(_)));
        let count = if whole {
            end.to::<i64>().abs_diff(start.to()).div_ceil(step.to::<i64>().unsigned_abs()) as usize
        } else {
            ((last - first) / stride).ceil() as usize
        };
        // Fractional steps are taken in double precision, which only the host is sure to have.
        let exact = whole || !dtype.is_float();
        let out = Self::empty(&[count], dtype, if exact { device } else { Device::Cpu })?;
        let inputs = [Operand::Position, Operand::Scalar(step), Operand::Scalar(start)];
        let class = if exact { Class::I64 } else { Class::F64 };
        out.array().assign_map(formula!("arange", |position, step, start| position * step + start), class, &inputs)?;
        out.to_device(device)
    }

    /// `steps` evenly spaced numbers from `start` to `end`, both included. For integers the ends are made whole first.
    pub fn linspace(start: f64, end: f64, steps: usize, dtype: DType, device: Device) -> Result<Self> {
        let fits = dtype.is_float() || (start.is_finite() && end.is_finite());
        ensure!(fits, Runtime, "linspace: {dtype} cannot hold the range from {start} to {end}");
        let [start, end] = [start, end].map(|bound| if dtype.is_float() { bound } else { bound.trunc() });
        let out = Self::empty(&[steps], dtype, device)?;
        let (step, half) = if steps > 1 { ((end - start) / (steps - 1) as f64, steps / 2) } else { (0.0, steps) };
        let class = if device == Device::Gpu && dtype.is_float() { Class::of(dtype) } else { Class::F64 };
        let formula = formula!("linspace", |position, before, step, origin| (position - before) * step + origin);
        // Counting from the nearer end makes both ends exact.
        for (part, before, origin) in [(0..half, 0.0, start), (half..steps, (steps - half) as f64 - 1.0, end)] {
            let [before, step, origin] = [before, step, origin].map(|number| Operand::Scalar(number.into()));
            out.array().narrowed(0, part).assign_map(formula, class, &[Operand::Position, before, step, origin])?;
        }
        Ok(out)
    }

    /// The `int64` indices of one dimension of `shape`, with size 1 along the others.
    pub(super) fn indices_along(shape: &[usize], dim: usize, device: Device) -> Result<Self> {
        let line = Self::arange(0.into(), (shape[dim] as i64).into(), 1.into(), DType::I64, device)?;
        line.reshape_to(&(0..shape.len()).map(|other| if other == dim { shape[dim] } else { 1 }).collect::<Vec<_>>())
    }
}
