//! Optimizer steps and gradient clipping. They write in place, and record nothing.

use super::promotion::{args, require_float, same_kind};
use crate::autograd::no_grad;
use crate::backend::{AdamSettings, AdamUpdate, Backend, SgdSettings, SgdUpdate};
use crate::base::{DType, Device, Result, Shape, ensure};
use crate::pointwise::{Op, formula};
use crate::tensor::Tensor;

/// Checks the tensors of one update, and says whether a kernel can take them.
fn is_plain(name: &str, tensors: &[&Tensor]) -> Result<bool> {
    let first = tensors[0];
    require_float(name, first)?;
    same_kind(name, tensors.iter().copied())?;
    for other in tensors {
        let (ours, theirs) = (Shape(first.shape()), Shape(other.shape()));
        ensure!(
            other.shape() == first.shape(),
            Runtime,
            "{name}: a parameter of shape {ours} has a gradient or state of shape {theirs}"
        );
    }
    Ok(first.numel() > 0 && tensors.iter().all(|tensor| tensor.layout().is_contiguous()))
}

/// Hands the plain updates of each device and dtype to `kernel` together, and the rest to `definition`.
///
/// `tensors` lists an update's gradient first, then all that it writes.
fn step_all<'a, U>(
    name: &str,
    updates: &[U],
    tensors: impl Fn(&U) -> smallvec::SmallVec<[&'a Tensor; 4]>,
    kernel: impl Fn(&dyn Backend, &[&U]) -> Result<bool>,
    definition: impl Fn(&U) -> Result<()>,
) -> Result<()> {
    let (mut batches, mut others) = (Vec::<((Device, DType), Vec<&U>)>::new(), Vec::new());
    // A buffer that two updates write, as with tied or flattened parameters, is left to one at a time.
    let mut written = rustc_hash::FxHashSet::default();
    for update in updates {
        let tensors = tensors(update);
        tensors[1..].iter().try_for_each(|tensor| tensor.array().buffer.make_writable())?;
        let kind = (tensors[0].device(), tensors[0].dtype());
        if !(is_plain(name, &tensors)? && written.insert(std::sync::Arc::as_ptr(&tensors[1].array().buffer))) {
            others.push(update);
        } else if let Some((_, batch)) = batches.iter_mut().find(|(known, _)| *known == kind) {
            batch.push(update);
        } else {
            batches.push((kind, vec![update]));
        }
    }
    for ((device, _), batch) in batches {
        if kernel(device.backend()?, &batch)? {
            batch.into_iter().for_each(|update| tensors(update)[1..].iter().for_each(|tensor| tensor.bump_version()));
        } else {
            others.extend(batch);
        }
    }
    no_grad(|| others.into_iter().try_for_each(definition))
}

/// One step of Adam or AdamW for each parameter.
pub fn adam_step(settings: &AdamSettings, updates: &[AdamUpdate<Tensor>]) -> Result<()> {
    let kernel = |backend: &dyn Backend, batch: &[&AdamUpdate<Tensor>]| {
        let arrays = batch.iter().map(|update| {
            let [parameter, grad, mean, mean_square] =
                [update.parameter, update.grad, update.mean, update.mean_square].map(Tensor::array);
            AdamUpdate { parameter, grad, mean, mean_square, step: update.step }
        });
        backend.adam_step(settings, &arrays.collect::<Vec<_>>())
    };
    let definition = |&AdamUpdate { parameter, grad, mean, mean_square, step }: &AdamUpdate<Tensor>| {
        let ([sign, coupled, shrink], [size, correction]) = (settings.decay_factors(), settings.step_factors(step));
        let grad = decayed(grad, sign, parameter, coupled)?;
        Op::Lerp.apply_in_place(args![mean, &grad, 1.0 - settings.betas.0])?;
        Op::Lerp.apply_in_place(args![mean_square, &grad.square()?, 1.0 - settings.betas.1])?;
        let formula = formula!("adam", |p, m, v, shrink, size, correction, epsilon| p * shrink
            - size * m / (correction * v.sqrt() + epsilon));
        let dtype = parameter.dtype();
        formula.apply_into(
            args![parameter, mean, mean_square, shrink, size, correction, settings.epsilon],
            dtype,
            dtype,
            parameter,
        )
    };
    step_all(
        "adam",
        updates,
        |update| [update.grad, update.parameter, update.mean, update.mean_square].into(),
        kernel,
        definition,
    )
}

/// `sign * grad + decay * parameter`, in the widened dtype.
fn decayed(grad: &Tensor, sign: f64, parameter: &Tensor, decay: f64) -> Result<Tensor> {
    let formula = formula!("decay", |grad, sign, p, decay| decay.eq(0.0).choose(sign * grad, sign * grad + decay * p));
    formula.apply_as(args![grad, sign, parameter, decay], grad.dtype(), grad.dtype().widened())
}

/// One step of gradient descent for each parameter.
pub fn sgd_step(settings: &SgdSettings, updates: &[SgdUpdate<Tensor>]) -> Result<()> {
    let kernel = |backend: &dyn Backend, batch: &[&SgdUpdate<Tensor>]| {
        let arrays = batch.iter().map(|update| SgdUpdate {
            parameter: update.parameter.array(),
            grad: update.grad.array(),
            velocity: update.velocity.map(Tensor::array),
        });
        backend.sgd_step(settings, &arrays.collect::<Vec<_>>())
    };
    let definition = |&SgdUpdate { parameter, grad, velocity }: &SgdUpdate<Tensor>| {
        let mut step = decayed(grad, if settings.maximize { -1.0 } else { 1.0 }, parameter, settings.weight_decay)?;
        if let Some(velocity) = velocity {
            let kept = if settings.first_step {
                step.clone()
            } else {
                velocity.mul(settings.momentum)?.add(&step.mul(1.0 - settings.dampening)?)?
            };
            velocity.copy_(&kept)?;
            step = if settings.nesterov {
                Op::AddScaled.apply(args![&step, velocity, settings.momentum])?
            } else {
                velocity.clone()
            };
        }
        Op::SubScaled.apply_in_place(args![parameter, &step, settings.learning_rate])
    };
    step_all(
        "sgd",
        updates,
        |update| [update.grad, update.parameter].into_iter().chain(update.velocity).collect(),
        kernel,
        definition,
    )
}

/// Scales the gradients in place so that together they have a 2-norm of at most `limit`, and returns the norm they had.
pub fn clip_grad_norm(grads: &[&Tensor], limit: f64) -> Result<Tensor> {
    let Some(&first) = grads.first() else { return total_norm(grads, 2.0) };
    let mut buffers = rustc_hash::FxHashSet::default();
    let mut are_plain = same_kind("clip_grad_norm", grads.iter().copied()).is_ok();
    for &grad in grads {
        grad.array().buffer.make_writable()?;
        are_plain &=
            is_plain("clip_grad_norm", &[grad])? && buffers.insert(std::sync::Arc::as_ptr(&grad.array().buffer));
    }
    let total = first.array().new_empty(&[])?;
    if are_plain
        && total.backend()?.clip_norm(&grads.iter().map(|grad| grad.array()).collect::<Vec<_>>(), limit, &total)?
    {
        grads.iter().for_each(|grad| grad.bump_version());
        return Ok(total.into());
    }
    let total = total_norm(grads, 2.0)?;
    clip_with_norm(grads, limit, &total).map(|()| total)
}

/// The `order`-norm of all the tensors' elements taken as one vector.
pub fn total_norm(tensors: &[&Tensor], order: f64) -> Result<Tensor> {
    let Some(first) = tensors.first() else { return Tensor::zeros(&[], crate::default_dtype(), Device::Cpu) };
    // Tensors on several devices meet on the host, which has every dtype.
    let home = if tensors.iter().all(|it| it.device() == first.device()) { first.device() } else { Device::Cpu };
    let norm = |tensor: &&Tensor| tensor.detach().vector_norm(order, &[], false)?.to_device(home);
    let norms: Vec<Tensor> = tensors.iter().map(norm).collect::<Result<_>>()?;
    Tensor::stack(&norms.iter().collect::<Vec<_>>(), 0)?.vector_norm(order, &[], false)
}

/// Scales gradients whose norm is known to be `total` in place, so that it is at most `limit`.
pub fn clip_with_norm(grads: &[&Tensor], limit: f64, total: &Tensor) -> Result<()> {
    no_grad(|| {
        let factor =
            formula!("clip", |total, limit| (limit / (total + 1e-6)).minimum(1.0)).apply(args![total, limit])?;
        grads.iter().try_for_each(|grad| grad.mul_(&factor.to(grad.device(), grad.dtype().widened())?))
    })
}
