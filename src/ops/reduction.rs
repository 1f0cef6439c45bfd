//! Reductions. An empty list of dimensions means all of them.

use super::elementwise::{formula_grads, needed_values};
use super::promotion::{Arg, args, common_device, common_shape, operands, require_float};
use super::view::wrap_dims;
use crate::autograd::{Grads, tracks};
use crate::backend::{Array, Combine, Map};
use crate::base::{DType, Device, Dims, Layout, Result, Shape, ensure};
use crate::pointwise::{Class, Formula, formula};
use crate::tensor::Tensor;

/// Which dimensions of a shape are merged.
#[derive(Clone)]
pub(super) struct Reduction {
    shape: Dims,
    /// The shape with size 1 along the merged dimensions.
    kept: Dims,
    result: Dims,
    /// How many elements go into each result.
    pub count: usize,
}

impl Reduction {
    pub fn new(shape: &[usize], dims: &[isize], keepdim: bool) -> Result<Self> {
        let dims = wrap_dims(dims, shape.len())?;
        let merges = |dim: &usize| dims.is_empty() || dims.contains(dim);
        let kept: Dims = (0..shape.len()).map(|dim| if merges(&dim) { 1 } else { shape[dim] }).collect();
        let result = (0..shape.len()).filter(|dim| keepdim || !merges(dim)).map(|dim| kept[dim]).collect();
        let count = (0..shape.len()).filter(merges).map(|dim| shape[dim]).product();
        Ok(Self { shape: Dims::from_slice(shape), kept, result, count })
    }

    /// A result, or its gradient, in the shape that broadcasts against the input.
    pub fn align(&self, result: &Tensor) -> Result<Tensor> {
        if result.rank() == self.kept.len() { Ok(result.clone()) } else { result.reshape_to(&self.kept) }
    }

    /// Merges the values of a formula, computed in `compute`, without storing them. Nothing is recorded.
    pub fn fold(
        &self,
        combine: Combine,
        formula: &Formula,
        args: &[Arg],
        scale: f64,
        compute: DType,
        result: DType,
    ) -> Result<Tensor> {
        let device = common_device(formula.name(), args)?;
        let mut out = Array::empty(&self.kept, result, device)?;
        if self.count == 0 {
            out.fill(match combine {
                Combine::Sum => 0.0 * scale,
                Combine::Product | Combine::Min => 1.0,
                Combine::Max | Combine::LogAddExp => 0.0,
            })?;
        } else if out.numel() > 0 {
            let map = Map { formula, class: Class::of(compute), inputs: &operands(args, device, None)? };
            out.backend()?.reduce(combine, map, &self.shape, scale, &out)?;
        }
        out.layout = Layout::contiguous(&self.result);
        Ok(out.into())
    }

    /// `scale` times the sum of a formula whose gradients do not read its result.
    pub fn sum_of(
        &self,
        name: &'static str,
        formula: &Formula,
        args: &[Arg],
        scale: f64,
        dtype: DType,
    ) -> Result<Tensor> {
        let (out, inputs) =
            (self.fold(Combine::Sum, formula, args, scale, dtype, dtype)?, args.iter().map(Arg::tensor));
        if !tracks(inputs.clone()) {
            return Ok(out);
        }
        let (this, grads) = (self.clone(), formula_grads(formula, args));
        out.record(name, inputs, needed_values(formula, args, None), move |step| {
            let grad = this.align(&if scale == 1.0 { step.grad().clone() } else { step.grad().mul(scale)? })?;
            let expand = |grad: Option<Tensor>| grad.map(|grad| grad.broadcast_to(&this.shape)).transpose();
            grads(step, &grad)?.into_iter().map(expand).collect::<Result<Grads>>()
        })
    }
}

impl Tensor {
    fn reduction(&self, dims: &[isize], keepdim: bool) -> Result<Reduction> {
        Reduction::new(self.shape(), dims, keepdim)
    }

    /// The dtype of sums and products: `int64` unless the input is floating-point.
    pub fn total_dtype(&self) -> DType {
        if self.dtype().is_float() { self.dtype() } else { DType::I64 }
    }

    /// The sum.
    pub fn sum(&self, dims: &[isize], keepdim: bool) -> Result<Self> {
        self.reduction(dims, keepdim)?.sum_of("sum", Formula::identity(), args![self], 1.0, self.total_dtype())
    }

    /// The mean.
    pub fn mean(&self, dims: &[isize], keepdim: bool) -> Result<Self> {
        ensure!(self.dtype().is_float(), Runtime, "mean: the input dtype must be floating point, not {}", self.dtype());
        let reduction = self.reduction(dims, keepdim)?;
        reduction.sum_of("mean", Formula::identity(), args![self], (reduction.count as f64).recip(), self.dtype())
    }

    pub(crate) fn can_sum_to(&self, shape: &[usize]) -> bool {
        shape.len() <= self.rank()
            && shape.iter().rev().zip(self.shape().iter().rev()).all(|(&new, &old)| new == old || new == 1)
    }

    /// Undoes broadcasting from `shape` by summing.
    pub fn sum_to_size(&self, shape: &[usize]) -> Result<Self> {
        ensure!(
            self.can_sum_to(shape),
            Runtime,
            "sum_to_size: {} is not expandable to {}",
            Shape(shape),
            Shape(self.shape())
        );
        if shape == self.shape() {
            return self.to_dtype(if self.rank() == 0 { self.total_dtype() } else { self.dtype() });
        }
        let kept: Dims = std::iter::repeat_n(1, self.rank() - shape.len()).chain(shape.iter().copied()).collect();
        let count = kept.iter().zip(self.shape()).filter(|(kept, size)| kept != size).map(|(_, size)| size).product();
        let reduction =
            Reduction { shape: Dims::from_slice(self.shape()), kept, result: Dims::from_slice(shape), count };
        reduction.sum_of("sum", Formula::identity(), args![self], 1.0, self.total_dtype())
    }

    /// The product along one dimension, or of all elements.
    pub fn prod(&self, dim: Option<isize>, keepdim: bool) -> Result<Self> {
        let (reduction, dtype) = (self.reduction(dim.as_slice(), keepdim)?, self.total_dtype());
        let out = reduction.fold(Combine::Product, Formula::identity(), args![self], 1.0, dtype, dtype)?;
        out.record("prod", [self], [self, &out], move |step| {
            let (input, grad) = (step.get(0), reduction.align(step.grad())?);
            if input.all(&[], false)?.is_nonzero()? {
                return Ok([grad.mul(&reduction.align(step.get(1))?)?.div(input)?]);
            }
            // With a zero among them, the product of the others cannot come from a division.
            let (line, dim) = match dim.filter(|_| input.rank() > 0) {
                Some(dim) => (input.clone(), dim),
                None => (input.reshape(&[-1])?, 0),
            };
            let after = line.flip(&[dim])?.product_before(dim)?.flip(&[dim])?;
            Ok([line.product_before(dim)?.mul(&after)?.reshape_to(input.shape())?.mul(&grad)?])
        })
    }

    fn extreme(&self, name: &'static str, combine: Combine, dims: &[isize], keepdim: bool) -> Result<Self> {
        let reduction = self.reduction(dims, keepdim)?;
        ensure!(
            reduction.count > 0 || !dims.is_empty(),
            Runtime,
            "{name}: the input has no elements, so it needs a reduction dim"
        );
        ensure!(reduction.count > 0, Index, "{name}: expected reduction dim {} to have non-zero size", Shape(dims));
        let out = reduction.fold(combine, Formula::identity(), args![self], 1.0, self.dtype(), self.dtype())?;
        out.record(name, [self], [self, &out], move |step| {
            // Ties share the gradient evenly.
            let (input, best) = (step.get(0).detach(), reduction.align(&step.get(1).detach())?);
            let wins = wins_formula().apply_as(args![&input, &best], input.dtype(), DType::Bool)?;
            let ties = reduction.fold(Combine::Sum, Formula::identity(), args![&wins], 1.0, DType::I64, DType::I64)?;
            Ok([wins.choose(&reduction.align(&step.grad().div(&ties)?)?, 0)?])
        })
    }

    /// The greatest value, or NaN if there is one.
    pub fn amax(&self, dims: &[isize], keepdim: bool) -> Result<Self> {
        self.extreme("amax", Combine::Max, dims, keepdim)
    }

    /// The least value, or NaN if there is one.
    pub fn amin(&self, dims: &[isize], keepdim: bool) -> Result<Self> {
        self.extreme("amin", Combine::Min, dims, keepdim)
    }

    fn truth(&self, combine: Combine, dims: &[isize], keepdim: bool) -> Result<Self> {
        let result = if self.dtype() == DType::U8 { DType::U8 } else { DType::Bool };
        self.reduction(dims, keepdim)?.fold(
            combine,
            formula!("truth", |x| x.ne(0.0)),
            args![self],
            1.0,
            self.dtype(),
            result,
        )
    }

    /// Whether some element is not zero.
    pub fn any(&self, dims: &[isize], keepdim: bool) -> Result<Self> {
        self.truth(Combine::Max, dims, keepdim)
    }

    /// Whether no element is zero.
    pub fn all(&self, dims: &[isize], keepdim: bool) -> Result<Self> {
        self.truth(Combine::Min, dims, keepdim)
    }

    /// Whether both tensors have the same shape and values.
    pub fn equal(&self, other: &Self) -> Result<bool> {
        Ok(self.shape() == other.shape() && self.eq(other)?.all(&[], false)?.is_nonzero()?)
    }

    /// The sum of squared distances from the mean, over the number of elements less `correction`.
    pub fn var(&self, dims: &[isize], correction: f64, keepdim: bool) -> Result<Self> {
        ensure!(
            self.dtype().is_float(),
            Runtime,
            "std and var only support floating point dtypes, not {}",
            self.dtype()
        );
        let (reduction, dtype, wide) = (self.reduction(dims, keepdim)?, self.dtype(), self.dtype().widened());
        let (count, dims) = (reduction.count as f64, dims.to_vec());
        let mean = reduction.align(&reduction.fold(
            Combine::Sum,
            Formula::identity(),
            args![self],
            count.recip(),
            wide,
            wide,
        )?)?;
        let scale = (count - correction).max(0.0).recip();
        let out = reduction.fold(
            Combine::Sum,
            formula!("var", |x, mean| (x - mean).square()),
            args![self, &mean],
            scale,
            wide,
            dtype,
        )?;
        out.record("var", [self], [self], move |step| {
            let (input, grad) = (step.get(0), reduction.align(step.grad())?);
            let formula = formula!("var", |grad, x, mean, scale| grad * scale * (x - mean));
            Ok([formula.apply(args![&grad, input, &input.mean(&dims, true)?, 2.0 * scale])?])
        })
    }

    /// The square root of [`Tensor::var`].
    pub fn std(&self, dims: &[isize], correction: f64, keepdim: bool) -> Result<Self> {
        let mut variance = self.to_dtype(self.dtype().widened())?.var(dims, correction, keepdim)?;
        // A square can leave the range of `float32` where its root does not. Looking would stall another device.
        if variance.dtype() == DType::F32 && self.device() == Device::Cpu {
            let is_lost = formula!("std", |x| x.isinf() + x.lt(f64::from(f32::MIN_POSITIVE)));
            if is_lost.apply_as(args![&variance], DType::F32, DType::Bool)?.any(&[], false)?.is_nonzero()? {
                variance = self.to_dtype(DType::F64)?.var(dims, correction, keepdim)?;
            }
        }
        safe_root(&variance, 0.5)?.to_dtype(self.dtype())
    }

    /// `log(sum(exp(x)))` without overflow.
    pub fn logsumexp(&self, dims: &[isize], keepdim: bool) -> Result<Self> {
        let (reduction, dtype) = (self.reduction(dims, keepdim)?, self.dtype().or_default_float());
        let wide = dtype.widened();
        let greatest = reduction.fold(Combine::Max, Formula::identity(), args![self], 1.0, wide, wide)?;
        let shift = formula!("logsumexp", |x| x.isinf().choose(0.0, x)).apply(args![&greatest])?;
        let terms = formula!("logsumexp", |x, shift| (x - shift).exp());
        let sum = reduction.fold(Combine::Sum, terms, args![self, &reduction.align(&shift)?], 1.0, wide, wide)?;
        let out = formula!("logsumexp", |sum, shift| sum.log() + shift).apply_as(args![&sum, &shift], wide, dtype)?;
        out.record("logsumexp", [self], [self, &out], move |step| {
            let (grad, total) = (reduction.align(step.grad())?, reduction.align(step.get(1))?);
            Ok([formula!("logsumexp", |grad, x, total| grad * (x - total).exp()).apply(args![
                &grad,
                step.get(0),
                &total
            ])?])
        })
    }

    /// The `order`-norm of the elements. Order 0 counts those that are not zero.
    pub fn vector_norm(&self, order: f64, dims: &[isize], keepdim: bool) -> Result<Self> {
        require_float("vector_norm", self)?;
        let (reduction, dtype, wide) = (self.reduction(dims, keepdim)?, self.dtype(), self.dtype().widened());
        let has_identity = order >= 0.0 && order.is_finite();
        ensure!(
            reduction.count > 0 || has_identity,
            Runtime,
            "vector_norm: the norm of order {order} has no value on an empty dimension"
        );
        let sum = |formula, args: &[Arg]| {
            let reduction = Reduction::new(&common_shape("norm", args)?, dims, keepdim)?;
            reduction.sum_of("linalg_vector_norm", formula, args, 1.0, wide)
        };
        match order {
            f64::INFINITY => self.abs()?.amax(dims, keepdim),
            f64::NEG_INFINITY => self.abs()?.amin(dims, keepdim),
            0.0 => sum(formula!("norm", |x| x.ne(0.0)), args![self]),
            1.0 => sum(formula!("norm", |x| x.abs()), args![self]),
            2.0 => safe_root(&sum(formula!("norm", |x| x.square()), args![self])?, 0.5),
            _ => {
                let term = formula!("norm", |x, p| x
                    .eq(0.0)
                    .choose(x.constant(0.0).pow(p), x.eq(0.0).choose(1.0, x.abs()).pow(p)));
                safe_root(&sum(term, args![self, order])?, order.recip())
            }
        }?
        .to_dtype(dtype)
    }
}

/// A root whose gradient at zero is zero.
fn safe_root(x: &Tensor, exponent: f64) -> Result<Tensor> {
    if exponent == 0.5 {
        return formula!("sqrt", |x| x.eq(0.0).choose(0.0, x.eq(0.0).choose(1.0, x).sqrt())).apply(args![x]);
    }
    formula!("pow", |x, p| x.eq(0.0).choose(x.constant(0.0).pow(p), x.eq(0.0).choose(1.0, x).pow(p)))
        .apply(args![x, exponent])
}

/// Whether an element is the extreme `best`, which a NaN always is.
pub(super) fn wins_formula() -> &'static Formula {
    formula!("wins", |x, best| x.eq(best) + x.isnan())
}
