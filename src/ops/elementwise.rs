//! Applies formulas and rows of the table to tensors, out of place and in place.

use smallvec::{SmallVec, smallvec};

use super::promotion::{Arg, args, common_device, common_shape, dtypes, operands};
use crate::autograd::{Grads, Step, tracks};
use crate::backend::Array;
use crate::base::{DType, Device, Layout, Result, Scalar, Shape, bail, ensure};
use crate::pointwise::{Class, Formula, Op, Rule, Source, for_each_op};
use crate::tensor::Tensor;

type Saved<'a> = SmallVec<[Option<&'a Tensor>; 6]>;

/// The inputs and then the output, each only if a gradient that may be needed reads it.
pub(super) fn needed_values<'a>(formula: &Formula, args: &[Arg<'a>], output: Option<&'a Tensor>) -> Saved<'a> {
    let mut saved: Saved = smallvec![None; args.len() + 1];
    for (position, _) in args.iter().enumerate().filter(|(_, arg)| arg.tensor().is_some_and(Tensor::requires_grad)) {
        for source in &formula.gradient(position).sources {
            match *source {
                Source::Input(index) => saved[index] = args[index].tensor(),
                Source::Output => saved[args.len()] = output,
            }
        }
    }
    saved
}

/// The gradients of a formula's arguments, from that of its result and what [`needed_values`] saved.
pub(super) fn formula_grads(formula: &Formula, args: &[Arg]) -> impl Fn(&Step, &Tensor) -> Result<Grads> + use<> {
    let (formula, scalars): (_, SmallVec<[Option<Scalar>; 3]>) =
        (formula.clone(), args.iter().map(Arg::scalar).collect());
    move |step, grad| {
        let grad_of = |position| {
            let gradient = formula.gradient(position);
            if gradient.formula.is_identity() {
                return Ok(grad.clone());
            }
            let value = |source: &Source| match *source {
                Source::Input(index) => scalars[index].map_or_else(|| step.get(index).into(), Arg::Scalar),
                Source::Output => step.get(scalars.len()).into(),
            };
            let args: SmallVec<[Arg; 6]> =
                [grad.into()].into_iter().chain(gradient.sources.iter().map(value)).collect();
            gradient.formula.apply_as(&args, grad.dtype(), grad.dtype())
        };
        (0..scalars.len()).map(|position| step.when(position, || grad_of(position))).collect()
    }
}

/// Integers and comparisons see a number as their dtype holds it. Half-precision arithmetic keeps all its bits.
fn rounding(compute: DType, result: DType) -> Option<DType> {
    (!result.is_float()).then_some(compute)
}

/// Calls `then` with tensors of no dimensions converted, as [`rounding`] does to numbers. Back ends would not do so.
#[inline]
fn with_rounded<R>(args: &[Arg], compute: DType, result: DType, then: impl Fn(&[Arg]) -> Result<R>) -> Result<R> {
    let changed = |arg: &Arg<'_>| {
        arg.tensor().filter(|tensor| tensor.rank() == 0 && tensor.dtype().promote(compute) != compute).cloned()
    };
    if result.is_float() || args.iter().all(|arg| changed(arg).is_none()) {
        return then(args);
    }
    let rounded: Vec<_> =
        args.iter().map(|arg| changed(arg).map(|it| it.to_dtype(compute)).transpose()).collect::<Result<_>>()?;
    then(&args.iter().zip(&rounded).map(|(&arg, it)| it.as_ref().map_or(arg, Arg::Tensor)).collect::<Vec<_>>())
}

/// Refuses numbers that would wrap round in an integer dtype.
fn check_numbers(args: &[Arg], dtype: DType) -> Result<()> {
    args.iter().filter_map(Arg::scalar).filter(|_| !dtype.is_float()).try_for_each(|value| value.check_fits(dtype))
}

/// Where a result goes. It lies in memory as the first full-sized input does.
#[inline(always)]
fn result_layout(name: &str, args: &[Arg]) -> Result<(Layout, Device)> {
    let mut tensors = args.iter().filter_map(Arg::tensor);
    if let Some(first) = tensors.next()
        && first.layout().is_contiguous()
        && tensors.all(|other| other.device() == first.device() && other.shape().iter().eq(first.shape()))
    {
        return Ok((Layout::contiguous(first.shape()), first.device()));
    }
    let (device, shape) = (common_device(name, args)?, common_shape(name, args)?);
    let model = args.iter().filter_map(Arg::tensor).find(|it| it.shape() == &shape[..] && !it.layout().is_broadcast());
    Ok((model.map_or_else(|| Layout::contiguous(&shape), |model| model.layout().compacted()), device))
}

impl Formula {
    /// Evaluates the formula on broadcast arguments, in their common dtype or else the default floating-point one.
    pub fn apply(&self, args: &[Arg]) -> Result<Tensor> {
        ensure!(
            args.len() == self.arity(),
            Type,
            "{} takes {} arguments, not {}",
            self.name(),
            self.arity(),
            args.len()
        );
        let (compute, result) = dtypes(self.name(), Rule::Float, args)?;
        self.apply_as(args, compute, result)
    }

    pub(crate) fn apply_as(&self, args: &[Arg], compute: DType, result: DType) -> Result<Tensor> {
        let (inputs, (layout, device)) = (args.iter().map(Arg::tensor), result_layout(self.name(), args)?);
        let out = Tensor::from(Array::empty_with(layout, result, device)?);
        out.array().assign_map(self, Class::of(compute), &operands(args, device, rounding(compute, result))?)?;
        if !(result.is_float() && tracks(inputs.clone())) {
            return Ok(out);
        }
        let grads = formula_grads(self, args);
        out.record(self.name(), inputs, needed_values(self, args, Some(&out)), move |step| grads(step, step.grad()))
    }

    /// Evaluates the formula into `out`, which is usually one of the arguments.
    pub(crate) fn apply_into(&self, args: &[Arg], compute: DType, result: DType, out: &Tensor) -> Result<()> {
        let (name, inputs) = (self.name(), args.iter().map(Arg::tensor));
        let (device, shape) = (common_device(name, args)?, common_shape(name, args)?);
        ensure!(
            device == out.device(),
            Runtime,
            "{name}_: expected all tensors to be on {}, but found one on {device}",
            out.device()
        );
        ensure!(
            &shape[..] == out.shape(),
            Runtime,
            "{name}_: a result of shape {} does not fit in {}",
            Shape(&shape),
            Shape(out.shape())
        );
        ensure!(
            result.category() <= out.dtype().category(),
            Runtime,
            "{name}_: result type {result} can't be cast to {}",
            out.dtype()
        );
        out.check_writable(inputs.clone())?;
        out.check_distinct_elements()?;

        // An input that the write would change is copied first, if the kernel or the gradient has yet to read it.
        let needed = if tracks(inputs.clone()) { needed_values(self, args, None) } else { smallvec![None; args.len()] };
        let copy = |(input, needed): (Option<&Tensor>, &Option<&Tensor>)| match input {
            Some(input) if out.clobbers(input)? || (needed.is_some() && input.array().may_overlap(out.array())) => {
                input.copy().map(Some)
            }
            _ => Ok(None),
        };
        let copies: SmallVec<[Option<Tensor>; 4]> = inputs.zip(&needed).map(copy).collect::<Result<_>>()?;
        let args: SmallVec<[Arg; 4]> =
            args.iter().zip(&copies).map(|(&arg, copy)| copy.as_ref().map_or(arg, Arg::Tensor)).collect();

        out.array().assign_map(self, Class::of(compute), &operands(&args, device, rounding(compute, result))?)?;
        let inputs = args.iter().map(Arg::tensor);
        if !tracks(inputs.clone()) {
            out.bump_version();
            return Ok(());
        }
        let grads = formula_grads(self, &args);
        out.record_write(name, inputs, needed_values(self, &args, Some(out)), move |step| grads(step, step.grad()))
    }
}

impl Op {
    /// Applies the row to broadcast arguments.
    pub fn apply(self, args: &[Arg]) -> Result<Tensor> {
        let (op, args, compute, result) = self.resolve(args)?;
        with_rounded(args, compute, result, |args| op.formula().apply_as(args, compute, result))
    }

    /// Applies the row, and writes the result into the first argument that is a tensor.
    pub fn apply_in_place(self, args: &[Arg]) -> Result<()> {
        let Some(out) = args.iter().find_map(Arg::tensor) else { bail!(Type, "{}_ needs a tensor", self.row().name) };
        let (op, args, compute, result) = self.resolve(args)?;
        with_rounded(args, compute, result, |args| op.formula().apply_into(args, compute, result, out))
    }

    /// Checks the arguments, and picks the row and dtypes that serve them.
    #[inline]
    fn resolve<'s, 'a>(self, args: &'s [Arg<'a>]) -> Result<(Self, &'s [Arg<'a>], DType, DType)> {
        let (name, row) = (self.row().name, self.row());
        ensure!(args.len() == row.arity, Type, "{name} takes {} arguments, not {}", row.arity, args.len());
        let (compute, result) = dtypes(name, row.rule, args)?;
        match self {
            Self::AddScaled | Self::SubScaled => check_numbers(&args[2..], compute)?,
            Self::Clamp | Self::ClampMin | Self::ClampMax | Self::HardTanh | Self::Threshold | Self::Pow => {
                check_numbers(&args[1..], compute)?;
            }
            _ => {}
        }
        let mut op = self;
        match self {
            Self::Sub | Self::SubScaled => {
                let has_bool = args[..2].iter().any(|arg| arg.dtype() == DType::Bool);
                ensure!(!has_bool, NotImplemented, "subtraction with a bool is not supported: use ~ or logical_xor()");
            }
            Self::BitwiseNot if compute == DType::Bool => op = Self::LogicalNot,
            Self::Square if compute == DType::Bool => return Ok((op, args, DType::I64, DType::I64)),
            Self::Fmod | Self::Remainder | Self::FloorDivide | Self::TruncDivide if !compute.is_float() => {
                // Looking at a divisor on another device would stall it, so there the result is 0.
                let is_zero = match args[1] {
                    Arg::Tensor(divisor) => {
                        divisor.device() == Device::Cpu && !divisor.to_dtype(compute)?.all(&[], false)?.is_nonzero()?
                    }
                    Arg::Scalar(divisor) => !divisor.rounded_to(compute).to::<bool>(),
                };
                ensure!(!is_zero, Runtime, "ZeroDivisionError: {name} of integers by zero");
            }
            Self::Pow => {
                op = match args[1].scalar().map(Scalar::to::<f64>) {
                    Some(exponent) if exponent < 0.0 && !compute.is_float() => {
                        bail!(Runtime, "pow: integers to negative integer powers are not allowed")
                    }
                    Some(2.0) => Self::Square,
                    Some(3.0) => Self::Cube,
                    Some(0.5) => Self::Sqrt,
                    Some(-0.5) => Self::Rsqrt,
                    Some(-1.0) => Self::Reciprocal,
                    _ => Self::Pow,
                }
            }
            _ => {}
        }
        Ok((op, &args[..op.row().arity], compute, result))
    }
}

macro_rules! method {
    (Inner $($row:tt)*) => {};
    ($exposure:ident $summary:literal $op:ident $name:ident $($input:ident)*) => {
        #[doc = $summary]
        #[allow(clippy::extra_unused_lifetimes)]
        pub fn $name<'a>(&self $(, $input: impl Into<Arg<'a>>)*) -> Result<Self> {
            Op::$op.apply(&[self.into() $(, $input.into())*])
        }
    };
}

#[allow(clippy::should_implement_trait)]
impl Tensor {
    for_each_op!(method);
    method!(Public "The sum." Add add other);
    method!(Public "The difference." Sub sub other);
    method!(Public "The quotient, in a floating-point dtype." Div div other);
    method!(Public "The power." Pow pow exponent);
    method!(Public "The input held between two bounds." Clamp clamp low high);
    method!(Public "The input times the chance that a standard normal draw is below it." Gelu gelu);

    /// Adds in place.
    pub fn add_<'a>(&self, other: impl Into<Arg<'a>>) -> Result<()> {
        Op::Add.apply_in_place(&[self.into(), other.into()])
    }

    /// Multiplies in place.
    pub fn mul_<'a>(&self, other: impl Into<Arg<'a>>) -> Result<()> {
        Op::Mul.apply_in_place(&[self.into(), other.into()])
    }

    /// `yes` where this mask is set, and `no` elsewhere.
    pub fn choose<'a>(&self, yes: impl Into<Arg<'a>>, no: impl Into<Arg<'a>>) -> Result<Self> {
        let dtype = self.dtype();
        ensure!(dtype == DType::Bool, Runtime, "where: the condition must be a bool tensor, not {dtype}");
        let (yes, no) = (yes.into(), no.into());
        let result = super::result_type(&[yes, no]);
        check_numbers(&[yes, no], result)?;
        Op::Where.formula().apply_as(&[self.into(), yes, no], result, result)
    }

    fn fill_value<'a>(&self, mask: &Self, value: Arg<'a>) -> Result<Arg<'a>> {
        ensure!(
            mask.dtype() == DType::Bool,
            Runtime,
            "masked_fill: the mask must be a bool tensor, not {}",
            mask.dtype()
        );
        match value {
            Arg::Scalar(value) => value.check_fits(self.dtype())?,
            Arg::Tensor(value) => ensure_scalar(value)?,
        }
        Ok(value)
    }

    /// The input with `value` where the mask is set.
    pub fn masked_fill<'a>(&self, mask: &Self, value: impl Into<Arg<'a>>) -> Result<Self> {
        let value = self.fill_value(mask, value.into())?;
        Op::MaskedFill.formula().apply_as(args![self, mask, value], self.dtype(), self.dtype())
    }

    /// Writes `value` where the mask is set.
    pub fn masked_fill_<'a>(&self, mask: &Self, value: impl Into<Arg<'a>>) -> Result<()> {
        let value = self.fill_value(mask, value.into())?;
        Op::MaskedFill.formula().apply_into(args![self, mask, value], self.dtype(), self.dtype(), self)
    }

    /// Whether the only element is not zero.
    pub fn is_nonzero(&self) -> Result<bool> {
        let count = self.numel();
        ensure!(
            count == 1,
            Runtime,
            "the truth value of a tensor with {count} elements is ambiguous: use any() or all()"
        );
        Ok(self.item()?.to())
    }
}

pub(super) fn ensure_scalar(value: &Tensor) -> Result<()> {
    ensure!(
        value.rank() == 0,
        Runtime,
        "the value must be a number or have no dimensions, not {}",
        Shape(value.shape())
    );
    Ok(())
}
