//! How operations add themselves to the graph.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::node::{Body, Input};
use super::saved::Saved;
use super::{Backward, Edge, Grads, Node, Step, is_grad_enabled};
use crate::base::{Dims, Layout, Result, ensure};
use crate::ops::strided;
use crate::tensor::Tensor;

/// A list of tensors, any of which may be absent.
pub(crate) trait Tensors<'a>: IntoIterator<Item: Into<Option<&'a Tensor>>> + Clone {}

impl<'a, T: IntoIterator<Item: Into<Option<&'a Tensor>>> + Clone> Tensors<'a> for T {}

type List<'a> = SmallVec<[Option<&'a Tensor>; 6]>;

fn list<'a>(tensors: impl Tensors<'a>) -> List<'a> {
    tensors.into_iter().map(Into::into).collect()
}

/// Whether an operation on these inputs has to be recorded.
#[inline]
pub(crate) fn tracks<'a>(inputs: impl Tensors<'a>) -> bool {
    inputs.into_iter().any(|input| input.into().is_some_and(Tensor::requires_grad)) && is_grad_enabled()
}

struct Closure<F>(F);

impl<F, G> Backward for Closure<F>
where
    F: Fn(&Step) -> Result<G> + Send + Sync + 'static,
    G: IntoIterator<Item: Into<Option<Tensor>>>,
{
    fn run(&self, step: &Step) -> Result<Grads> {
        Ok((self.0)(step)?.into_iter().map(Into::into).collect())
    }
}

fn input(tensor: &Tensor, edge: Option<Edge>) -> Option<Input> {
    edge.map(|edge| Input {
        edge,
        shape: Dims::from_slice(tensor.shape()),
        dtype: tensor.dtype(),
        device: tensor.device(),
    })
}

fn operation(backward: Box<dyn Backward>, saved: Vec<Option<Saved>>) -> Body {
    Body::Operation { backward, saved: Mutex::new(Some(saved)) }
}

fn new_node(
    name: Cow<'static, str>,
    inputs: &[Option<&Tensor>],
    outputs: &[&Tensor],
    saved: &[Option<&Tensor>],
    backward: Box<dyn Backward>,
) -> Result<Arc<Node>> {
    let inputs = inputs.iter().map(|tensor| tensor.and_then(|tensor| input(tensor, tensor.edge()))).collect();
    let mut kept = Vec::new();
    if saved.iter().any(Option::is_some) {
        kept.reserve_exact(saved.len());
        for tensor in saved {
            kept.push(tensor.map(|tensor| Saved::new(tensor, outputs)).transpose()?);
        }
    }
    Ok(Node::new(name, inputs, outputs.len(), operation(backward, kept)))
}

/// Records an operation with several outputs. The closure must hold no tensors: they go in `saved`.
pub(crate) fn record_many<'a, 'b, G: IntoIterator<Item: Into<Option<Tensor>>>>(
    name: &'static str,
    inputs: impl Tensors<'a>,
    outputs: &[&Tensor],
    saved: impl Tensors<'b>,
    backward: impl Fn(&Step) -> Result<G> + Send + Sync + 'static,
) -> Result<()> {
    if tracks(inputs.clone()) && outputs.first().is_some_and(|output| output.dtype().is_float()) {
        let node = new_node(name.into(), &list(inputs), outputs, &list(saved), Box::new(Closure(backward)))?;
        outputs
            .iter()
            .enumerate()
            .for_each(|(output, tensor)| tensor.set_edge(Some(Edge { node: node.clone(), output })));
    }
    Ok(())
}

/// Records an operation that the caller has computed without recording, and returns its outputs with their history.
///
/// An output marked in `dirty` is an input that was changed in place, and is returned itself.
pub fn record_custom(
    name: String,
    inputs: &[Option<&Tensor>],
    outputs: &[&Tensor],
    dirty: &[bool],
    saved: &[Option<&Tensor>],
    backward: impl Backward,
) -> Result<Vec<Tensor>> {
    ensure!(dirty.len() == outputs.len(), Runtime, "{name}: each output needs a flag that says whether it is dirty");
    let is_input = |tensor: &Tensor| inputs.iter().flatten().any(|input| input.is(tensor));
    // An input that is returned untouched keeps its own history, also where it was saved.
    let made: Vec<Tensor> = outputs
        .iter()
        .zip(dirty)
        .map(|(&out, &dirty)| if is_input(out) && !dirty { out.detach() } else { out.clone() })
        .collect();
    for (output, _) in outputs.iter().zip(dirty).filter(|&(_, &dirty)| dirty) {
        output.check_recordable()?;
        output.bump_version();
    }
    let node = new_node(name.into(), inputs, &made.iter().collect::<Vec<_>>(), saved, Box::new(backward))?;
    let attach = |(output, (tensor, &dirty)): (usize, (Tensor, &bool))| {
        let (tensor, edge) = (if dirty { tensor } else { tensor.detach() }, Edge { node: node.clone(), output });
        if tensor.dtype().is_float() {
            tensor.rebase(edge);
        }
        tensor
    };
    Ok(made.into_iter().zip(dirty).enumerate().map(attach).collect())
}

/// The history of a view, worked out from where it lies in its base.
pub(super) fn view_edge(base: &Tensor, view: &Layout) -> Option<Edge> {
    let (whole, view) = (base.layout().clone(), view.clone());
    let backward = Closure(move |step: &Step| Ok([strided::as_strided_grad(step.grad(), &view, &whole)?]));
    let inputs = smallvec![Some(input(base, base.edge())?)];
    Some(Edge { node: Node::new("as_strided".into(), inputs, 1, operation(Box::new(backward), Vec::new())), output: 0 })
}

impl Tensor {
    /// Records this tensor as the result of an operation. The closure must hold no tensors: they go in `saved`.
    pub(crate) fn record<'a, 'b, G: IntoIterator<Item: Into<Option<Self>>>>(
        &self,
        name: &'static str,
        inputs: impl Tensors<'a>,
        saved: impl Tensors<'b>,
        backward: impl Fn(&Step) -> Result<G> + Send + Sync + 'static,
    ) -> Result<Self> {
        record_many(name, inputs, &[self], saved, backward).map(|()| self.clone())
    }

    /// Records an operation with one input, whose gradient needs nothing but that input's shape.
    pub(crate) fn record_linear(
        self,
        name: &'static str,
        input: &Self,
        backward: impl Fn(&Self, &[usize]) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        record_many(name, [input], &[&self], [None; 0], move |step| Ok([backward(step.grad(), step.shape(0))?]))?;
        Ok(self)
    }

    /// Refuses, before anything is written, an in-place write from `sources` that autograd could not follow.
    /// Otherwise readies the memory for it.
    pub(crate) fn check_writable<'a>(&self, sources: impl Tensors<'a>) -> Result<()> {
        if tracks([Some(self), self.base()]) || tracks(sources) {
            self.check_recordable()?;
        }
        self.array().buffer.make_writable()
    }

    fn check_recordable(&self) -> Result<()> {
        let is_tracked_leaf = |tensor: &Self| tensor.requires_grad() && tensor.is_leaf();
        ensure!(
            !is_tracked_leaf(self),
            Runtime,
            "a leaf Variable that requires grad is being used in an in-place operation: write to it under no_grad()"
        );
        let Some(base) = self.base() else { return Ok(()) };
        ensure!(
            !is_tracked_leaf(base),
            Runtime,
            "a view of a leaf Variable that requires grad is being used in an in-place operation: write to it under no_grad()"
        );
        ensure!(
            self.followed_base().is_some(),
            Runtime,
            "a view was created in no_grad mode and is being modified inplace with grad mode enabled: do both in one mode"
        );
        Ok(())
    }

    /// Notes an in-place write that has just been made. In `saved`, this tensor stands for its new value.
    pub(crate) fn record_write<'a, 'b, G: IntoIterator<Item: Into<Option<Self>>>>(
        &self,
        name: &'static str,
        inputs: impl Tensors<'a>,
        saved: impl Tensors<'b>,
        backward: impl Fn(&Step) -> Result<G> + Send + Sync + 'static,
    ) -> Result<()> {
        self.bump_version();
        if (tracks(inputs.clone()) || tracks([self])) && self.dtype().is_float() {
            let node = new_node(name.into(), &list(inputs), &[self], &list(saved), Box::new(Closure(backward)))?;
            self.rebase(Edge { node, output: 0 });
        }
        Ok(())
    }

    /// Makes `edge` the history of this tensor's elements. For a view, that is an assignment into its base.
    fn rebase(&self, edge: Edge) {
        let Some(base) = self.base() else { return self.set_written_edge(edge) };
        let (whole, view) = (base.layout().clone(), self.layout().clone());
        let backward = Closure(move |step: &Step| strided::split_off_view(step.grad(), &view, &whole));
        let inputs = smallvec![input(base, base.edge()), input(self, Some(edge))];
        let node = Node::new("copy_slices".into(), inputs, 1, operation(Box::new(backward), Vec::new()));
        base.set_written_edge(Edge { node, output: 0 });
    }
}
