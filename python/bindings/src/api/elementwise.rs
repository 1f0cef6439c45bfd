//! Elementwise operations: those that come straight from the table, and those with options.

use rushlight::pointwise::{Exposure, Op};
use rushlight::{Category, DType, Scalar, Tensor};
use smallvec::SmallVec;

use super::forms::{Form, both_forms, in_place_flags};
use super::indexing::nonzero_by_dimension;
use crate::argument::{Either, Operand};
use crate::error::{Fallible, fail, require};
use crate::output::Same;
use crate::registry::{BINARY, FUNCTION, Function, KERNEL, METHOD, OLD_FACTOR, OPERATOR, OUT, Parameter, define};

/// Whether PyTorch's function takes a number as its first operand, and as its second.
fn takes_numbers(op: Op) -> [bool; 2] {
    use Op::*;
    match op {
        Mul | FloorDivide | Remainder | XLogY | BitwiseAnd | BitwiseOr | BitwiseXor | ShiftLeft | ShiftRight => {
            [true, true]
        }
        Eq | Ne | Lt | Le | Gt | Ge | CopySign | Fmod => [false, true],
        _ => [false, op.row().exposure == Exposure::Layer],
    }
}

fn require_a_tensor(name: &str, operands: [&Operand; 2]) -> Fallible<()> {
    require!(
        operands.iter().any(|operand| operand.arg().tensor().is_some()),
        Type,
        "{name}() needs at least one tensor"
    );
    Ok(())
}

fn from_row(op: Op, in_place: bool) -> Function {
    let (row, [first, others]) = (op.row(), takes_numbers(op));
    let takes_number = move |position: usize| if position == 0 { first && !in_place } else { others };
    let parameter = |(position, name)| match takes_number(position) {
        true => Parameter::of::<Operand>(name, None),
        false => Parameter::of::<Tensor>(name, None),
    };
    let flags = if row.exposure == Exposure::Public { OPERATOR } else { KERNEL };
    let is_binary = row.arity == 2 && (row.exposure == Exposure::Public || op == Op::SquaredDifference);
    let flags = if is_binary { flags | BINARY } else { flags };
    Function {
        name: format!("{}{}", row.name, if in_place { "_" } else { "" }),
        summary: row.summary,
        flags: match (in_place, row.arity) {
            (false, _) => flags,
            // As in PyTorch, the in-place form of a function of one tensor is a function too.
            (true, 1) => flags & !OUT,
            (true, _) => in_place_flags(flags),
        },
        parameters: ["input", "other", "third", "fourth"]
            .into_iter()
            .enumerate()
            .take(row.arity)
            .map(parameter)
            .collect(),
        positional: row.arity,
        returns: "Tensor".into(),
        body: Box::new(move |call| {
            let (mut reader, mut operands) = (call.reader(), SmallVec::<[Operand; 4]>::new());
            for position in 0..row.arity {
                operands.push(if takes_number(position) { reader.next()? } else { Operand::Tensor(reader.next()?) });
            }
            if first && !matches!(op, Op::Mul | Op::FloorDivide) {
                require_a_tensor(row.name, [&operands[0], &operands[1]])?;
            }
            call.finish(reader.elements, || Form { in_place }.apply(op, &Operand::args(&operands)))
        }),
    }
}

/// `a + alpha * b` or `a - alpha * b`.
fn scaled(form: Form, [plain, with_alpha]: [Op; 2], a: &Operand, b: &Operand, alpha: Scalar) -> Fallible<Tensor> {
    if alpha == Scalar::Int(1) {
        return form.apply(plain, &[a.arg(), b.arg()]);
    }
    let dtype = rushlight::ops::result_type(&[a.arg(), b.arg()]);
    let fits = match alpha {
        Scalar::Bool(_) => dtype == DType::Bool,
        Scalar::Int(_) => true,
        Scalar::Float(_) => dtype.is_float(),
    };
    require!(fits, Runtime, "alpha cannot be {alpha} for tensors of {dtype}");
    form.apply(
        with_alpha,
        &[a.arg(), b.arg(), if dtype == DType::Bool { alpha.rounded_to(dtype) } else { alpha }.into()],
    )
}

fn clamp(form: Form, input: &Tensor, min: Option<&Operand>, max: Option<&Operand>) -> Fallible<Tensor> {
    match (min, max) {
        (Some(min), Some(max)) => form.apply(Op::Clamp, &[input.into(), min.arg(), max.arg()]),
        (Some(min), None) => form.apply(Op::ClampMin, &[input.into(), min.arg()]),
        (None, Some(max)) => form.apply(Op::ClampMax, &[input.into(), max.arg()]),
        (None, None) => fail!(Runtime, "clamp: at least one of 'min' or 'max' must not be None"),
    }
}

fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 65504.0,
        DType::BF16 => f32::from_bits(0x7f7f_0000).into(),
        DType::F32 => f32::MAX.into(),
        _ => f64::MAX,
    }
}

pub fn declare(list: &mut Vec<Function>) {
    for &op in Op::ALL.iter().filter(|op| op.row().exposure != Exposure::Inner) {
        list.extend([from_row(op, false), from_row(op, true)]);
    }
    both_forms! { list, form;
        /// `input + alpha * other`.
        [OPERATOR | BINARY | OLD_FACTOR] fn add(input: Operand, other: Operand; alpha: Scalar = 1) {
            scaled(form, [Op::Add, Op::AddScaled], &input, &other, alpha)?
        }
        /// `input - alpha * other`.
        [OPERATOR | BINARY | OLD_FACTOR] fn sub(input: Operand, other: Operand; alpha: Scalar = 1) {
            scaled(form, [Op::Sub, Op::SubScaled], &input, &other, alpha)?
        }
        /// The quotient, rounded if `rounding_mode` is "trunc" or "floor".
        [OPERATOR | BINARY] fn div(input: Operand, other: Operand; rounding_mode: Option<String> = None) {
            let op = match rounding_mode.as_deref() {
                None => Op::Div,
                Some("trunc") => Op::TruncDivide,
                Some("floor") => Op::FloorDivide,
                Some(mode) => fail!(Runtime, "div expected rounding_mode to be one of None, 'trunc', or 'floor' but found '{mode}'"),
            };
            form.apply(op, &[input.arg(), other.arg()])?
        }
        /// The input to the power of `exponent`.
        [OPERATOR | BINARY] fn pow(input: Operand, exponent: Operand) {
            require_a_tensor("pow", [&input, &exponent])?;
            form.apply(Op::Pow, &[input.arg(), exponent.arg()])?
        }
        /// The nearest number with so many decimals, with ties going to the even one.
        [OPERATOR] fn round(input: Tensor; decimals: i64 = 0) {
            if decimals == 0 {
                return form.apply(Op::Round, &[(&input).into()]);
            }
            let op = if decimals > 0 { Op::RoundToFraction } else { Op::RoundToMultiple };
            form.apply(op, &[(&input).into(), 10f64.powf(decimals.unsigned_abs() as f64).into()])?
        }
        /// The input held between `min` and `max`, either of which may be None.
        [OPERATOR] fn clamp(input: Tensor, min: Option<Operand> = None, max: Option<Operand> = None) {
            clamp(form, &input, min.as_ref(), max.as_ref())?
        }
        /// The input, raised to `min` where it is less.
        [OPERATOR] fn clamp_min(input: Tensor, min: Operand) { clamp(form, &input, Some(&min), None)? }
        /// The input, lowered to `max` where it is greater.
        [OPERATOR] fn clamp_max(input: Tensor, max: Operand) { clamp(form, &input, None, Some(&max))? }
        /// The point that lies `weight` of the way from the input to `end`.
        [OPERATOR] fn lerp(input: Tensor, end: Tensor, weight: Operand) {
            require!(input.dtype() == end.dtype(), Runtime, "lerp: expected dtype {} for `end` but got {}", input.dtype(), end.dtype());
            form.apply(Op::Lerp, &[(&input).into(), (&end).into(), weight.arg()])?
        }
        /// `input + value * tensor1 * tensor2`.
        [OPERATOR | OLD_FACTOR] fn addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor; value: Scalar = 1) {
            let mut args = [(&input).into(), (&tensor1).into(), (&tensor2).into(), value.into()];
            if !rushlight::ops::result_type(&args[..3]).is_float() {
                args[3] = value.to::<i64>().into();
            }
            form.apply(Op::AddCMul, &args)?
        }
        /// `input + value * tensor1 / tensor2`.
        [OPERATOR | OLD_FACTOR] fn addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor; value: Scalar = 1) {
            require!(tensor1.dtype().is_float() || tensor2.dtype().is_float(), Runtime, "addcdiv does not divide integers: convert them first");
            form.apply(Op::AddCDiv, &[(&input).into(), (&tensor1).into(), (&tensor2).into(), value.into()])?
        }
        /// 0 below zero, 1 above it, and `values` at zero.
        [OPERATOR | BINARY] fn heaviside(input: Tensor, values: Tensor) {
            require!(input.dtype() == values.dtype(), Runtime, "heaviside needs tensors of one dtype, not {} and {}", input.dtype(), values.dtype());
            form.apply(Op::Heaviside, &[(&input).into(), (&values).into()])?
        }
        /// The inverse of `sigmoid`, of the input held `eps` away from 0 and 1.
        [OPERATOR] fn logit(input: Tensor, eps: Option<f64> = None) {
            match eps.filter(|&eps| eps >= 0.0) {
                Some(eps) => form.finish(&input, Op::Logit.apply(&[(&form.kept(&input)?.clamp(eps, 1.0 - eps)?).into()])?)?,
                None => form.apply(Op::Logit, &[(&input).into()])?,
            }
        }
        /// The input with NaN and the infinities replaced, by default with 0 and the dtype's extremes.
        [OPERATOR] fn nan_to_num(input: Tensor, nan: Option<f64> = None, posinf: Option<f64> = None, neginf: Option<f64> = None) {
            if input.dtype().category() != Category::Float {
                return form.finish(&input, input.copy()?);
            }
            let [nan, high, low] = [nan.unwrap_or(0.0), posinf.unwrap_or(largest(input.dtype())), neginf.unwrap_or(-largest(input.dtype()))];
            form.apply(Op::NanToNum, &[(&input).into(), nan.into(), high.into(), low.into()])?
        }
        /// The input times the chance that a standard normal draw is below it, or that by way of `tanh`.
        [KERNEL] fn gelu(input: Tensor, approximate: String = "none") {
            let op = match approximate.as_str() {
                "none" => Op::Gelu,
                "tanh" => Op::GeluTanh,
                other => fail!(Runtime, "gelu: approximate must be either 'none' or 'tanh', not '{other}'"),
            };
            form.apply(op, &[(&input).into()])?
        }
    }
    define! { list;
        /// `other - alpha * input`.
        [FUNCTION] fn rsub(input: Tensor, other: Operand, alpha: Scalar = 1) -> Tensor {
            scaled(Form { in_place: false }, [Op::Sub, Op::SubScaled], &other, &Operand::Tensor(input), alpha)?
        }
        /// `input` where the condition is set, and `other` elsewhere. With the condition alone: the indices where it is set.
        [FUNCTION | OUT] fn r#where(condition: Tensor, input: Option<Operand> = None, other: Option<Operand> = None) -> Either<Tensor, Vec<Tensor>> {
            let condition = if condition.dtype() == DType::U8 { condition.to_dtype(DType::Bool)? } else { condition };
            match (input, other) {
                (Some(input), Some(other)) => Either::First(condition.choose(input.arg(), other.arg())?),
                (None, None) => Either::Second(nonzero_by_dimension(condition)?),
                _ => fail!(Type, "where() takes both input and other, or neither"),
            }
        }
        /// The input with `value` where the mask is set.
        [FUNCTION | METHOD] fn masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor { input.masked_fill(&mask, value.arg())? }
        /// Writes `value` where the mask is set.
        [METHOD] fn masked_fill_(input: Tensor, mask: Tensor, value: Operand) -> Same { input.masked_fill_(&mask, value.arg())?.into() }
        /// The dtype that an arithmetic operation on the two would give.
        [FUNCTION] fn result_type(tensor: Operand, other: Operand) -> DType { rushlight::ops::result_type(&[tensor.arg(), other.arg()]) }
        /// The smallest dtype that both convert to.
        [FUNCTION] fn promote_types(type1: DType, type2: DType) -> DType { type1.promote(type2) }
    }
}
