//! Users' own elementwise functions, traced from ordinary operations into one formula.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::promotion::{Arg, result_type};
use crate::autograd::{self, Grads, Pass, Step, no_grad, set_packer, with_grad};
use crate::backend::tracer::{self, Recording};
use crate::base::{DType, Device, Result, Scalar, ensure};
use crate::pointwise::Formula;
use crate::tensor::Tensor;

const MOST_OPERATIONS: usize = 2000;

/// A function written with tensor operations that runs as one pass over memory, as does each of its derivatives.
///
/// ```
/// use rushlight::{DType, Elementwise, Tensor};
///
/// let soft_cap = Elementwise::trace(&[DType::F32; 2], |x| &x[1] * (&x[0] / &x[1])?.tanh()?)?;
/// let x = Tensor::from_slice(&[0.0f32, 1000.0], &[2])?;
/// assert_eq!(soft_cap.apply(&[(&x).into(), 30.0.into()])?.to_vec::<f32>()?, [0.0, 30.0]);
/// # Ok::<(), rushlight::Error>(())
/// ```
#[derive(Clone)]
pub struct Elementwise(Arc<Traced>);

struct Traced {
    formula: Formula,
    compute: DType,
    /// The stand-ins that were traced. Their graph gives the gradients, so `detach` and custom functions are honoured.
    arguments: Vec<Tensor>,
    result: Tensor,
    /// Each takes the arguments, then the upstream gradient.
    gradients: Vec<OnceLock<Option<Elementwise>>>,
}

fn stand_in(dtype: DType) -> Result<Tensor> {
    let tensor = Tensor::from(tracer::argument(dtype)?);
    tensor.set_requires_grad(dtype.is_float()).map(|()| tensor)
}

/// A trace outlives the call that makes it, so the modes of that call must not shape it.
fn tracing<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let packer = set_packer(None);
    let outcome = with_grad(true, body);
    set_packer(packer);
    outcome
}

/// Whether a gradient would flow from `result` to anything but the arguments.
fn reaches_outside(result: &Tensor, arguments: &[Tensor]) -> bool {
    let mut seen: FxHashSet<_> =
        arguments.iter().filter_map(Tensor::edge).map(|edge| Arc::as_ptr(&edge.node)).collect();
    let mut unvisited: Vec<_> = result.edge().into_iter().collect();
    while let Some(edge) = unvisited.pop() {
        if seen.insert(Arc::as_ptr(&edge.node)) {
            if edge.node.is_leaf() {
                return true;
            }
            unvisited.extend(edge.node.edges().flatten().cloned());
        }
    }
    false
}

impl Elementwise {
    /// Calls `body` once, with a tensor for each of `dtypes` that has no dimensions and stands for any one element.
    pub fn trace(dtypes: &[DType], body: impl FnOnce(&[Tensor]) -> Result<Tensor>) -> Result<Self> {
        ensure!(!dtypes.is_empty(), Type, "an elementwise function needs at least one tensor");
        let arguments: Vec<_> = dtypes.iter().copied().map(stand_in).collect::<Result<_>>()?;
        let result = tracing(|| body(&arguments)?.to_device(Device::TRACED))?;
        let count = Recording::of(result.array())?.operations();
        ensure!(
            count <= MOST_OPERATIONS,
            Runtime,
            "an elementwise function has at most {MOST_OPERATIONS} operations, not {count}: split it"
        );
        Self::new(arguments, result)
    }

    fn new(arguments: Vec<Tensor>, result: Tensor) -> Result<Self> {
        ensure!(result.rank() == 0, Runtime, "an elementwise function must return one element, with no dimensions");
        ensure!(
            !reaches_outside(&result, &arguments),
            Runtime,
            "an elementwise function uses a tensor from outside that requires a gradient: pass it as an argument"
        );
        let recording = Recording::of(result.array())?;
        let formula = recording.formula(&arguments.iter().map(Tensor::array).collect::<Vec<_>>())?;
        let gradients = arguments.iter().map(|_| OnceLock::new()).collect();
        Ok(Self(Arc::new(Traced { formula, compute: recording.class().dtype(), arguments, result, gradients })))
    }

    /// The dtypes to trace with for these arguments. Numbers and tensors without dimensions give way to the others.
    pub fn dtypes_for(args: &[Arg]) -> SmallVec<[DType; 6]> {
        let has_dims = |arg: &Arg| arg.tensor().is_some_and(|tensor| tensor.rank() > 0);
        let dtype_of = |arg: &Arg| {
            let peers = args.iter().filter(|peer| has_dims(peer) && peer.dtype().category() == arg.dtype().category());
            match (arg, peers.map(Arg::dtype).reduce(DType::promote)) {
                _ if has_dims(arg) => arg.dtype(),
                (_, Some(dtype)) => dtype,
                (Arg::Scalar(Scalar::Int(_) | Scalar::Float(_)), None) => result_type(args),
                _ => arg.dtype(),
            }
        };
        args.iter().map(dtype_of).collect()
    }

    /// Evaluates the function on broadcast arguments, which must have the dtypes that it was traced with.
    pub fn apply(&self, args: &[Arg]) -> Result<Tensor> {
        let (found, traced) = (Self::dtypes_for(args), self.0.arguments.iter().map(Tensor::dtype));
        ensure!(
            traced.clone().eq(found.iter().copied()),
            Type,
            "an elementwise function that was traced for {:?} cannot take {found:?}",
            traced.collect::<Vec<_>>()
        );
        self.evaluate(args)
    }

    /// [`Elementwise::apply`] for a caller that has compared the dtypes already.
    pub fn evaluate(&self, args: &[Arg]) -> Result<Tensor> {
        let Traced { formula, compute, result, .. } = &*self.0;
        let out = no_grad(|| formula.apply_as(args, *compute, result.dtype()))?;
        if !result.requires_grad() {
            return Ok(out);
        }
        let (this, numbers): (_, Vec<_>) = (self.clone(), args.iter().map(Arg::scalar).collect());
        let inputs = args.iter().map(Arg::tensor);
        out.record("elementwise", inputs.clone(), inputs, move |step| this.grads(step, &numbers))
    }

    fn grads(&self, step: &Step, numbers: &[Option<Scalar>]) -> Result<Grads> {
        let given =
            numbers.iter().enumerate().map(|(at, number)| number.map_or_else(|| step.get(at).into(), Arg::Scalar));
        let args: Vec<Arg> = given.chain([step.grad().into()]).collect();
        let grad = |at| match step.needs(at) {
            true => self.gradient(at)?.map(|gradient| gradient.evaluate(&args)).transpose(),
            false => Ok(None),
        };
        (0..numbers.len()).map(grad).collect()
    }

    fn gradient(&self, position: usize) -> Result<Option<&Self>> {
        let Traced { arguments, result, gradients, .. } = &*self.0;
        if let Some(known) = gradients[position].get() {
            return Ok(known.as_ref());
        }
        // This may call the user's code, so it runs outside the cell's lock.
        let (upstream, pass) = (stand_in(result.dtype())?, Pass { retain_graph: true, create_graph: true });
        let grad = tracing(|| autograd::grad(&[(result, Some(&upstream))], &[&arguments[position]], pass))?.remove(0);
        let gradient = grad.map(|grad| Self::new([&arguments[..], &[upstream]].concat(), grad)).transpose()?;
        Ok(gradients[position].get_or_init(|| gradient).as_ref())
    }
}
