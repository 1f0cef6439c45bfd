"""Jacobians, Hessians and their products with vectors, for a function of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight as rl
from rushlight._core import Tensor
from rushlight.autograd.engine import grad
from rushlight.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = tuple[Tensor, ...]


def _as_tuple(value: Any, role: str) -> _Tensors:
    items = value if isinstance(value, tuple) else (value,)
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"{role} must be a tensor or a tuple of tensors, but found a {type(item).__name__}")
    return items


def _nested_like(model: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items[0]


class _Evaluation:
    """One recorded call of `func`, and the products of its Jacobian with vectors."""

    def __init__(self, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        # A fresh tensor for each argument keeps apart one that is passed twice.
        self.inputs = tuple(
            x.view(x.shape) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _as_tuple(inputs, "inputs")
        )
        self.result = func(*self.inputs)
        self.outputs = _as_tuple(self.result, "the function's result")

    def pull(self, outputs: _Tensors, inputs: _Tensors, vectors: Sequence[Tensor], record: bool) -> _Tensors:
        """The vector-Jacobian product, with zeros where nothing depends on an input."""
        pairs = [(out, vector) for out, vector in zip(outputs, vectors, strict=True) if out.requires_grad]
        found = [None] * len(inputs)
        if pairs:
            roots, seeds = zip(*pairs, strict=True)
            found = grad(roots, inputs, seeds, retain_graph=True, create_graph=record, allow_unused=True)
        if self.strict and (len(pairs) < len(outputs) or any(g is None for g in found)):
            raise RuntimeError("an output is independent of an input: pass strict=False to get zeros for it")
        return tuple(rl.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True))

    def vjp(self, vectors: Sequence[Tensor]) -> _Tensors:
        return self.pull(self.outputs, self.inputs, vectors, self.create_graph)

    def jvp(self, vectors: Sequence[Tensor]) -> _Tensors:
        # The vector-Jacobian product is linear in its vector, so its own such product is the transpose.
        probes = tuple(rl.zeros_like(out).requires_grad_() for out in self.outputs)
        return self.pull(self.pull(self.outputs, self.inputs, probes, True), probes, vectors, self.create_graph)

    def finish(self, model: Any, tensors: Sequence[Tensor]) -> Any:
        return _nested_like(model, [tensor if self.create_graph else tensor.detach() for tensor in tensors])


def _vectors(v: Any, partners: _Tensors) -> _Tensors:
    if v is None:
        if len(partners) != 1 or partners[0].numel() != 1:
            raise RuntimeError("v can be left out only where it would have a single element")
        return (rl.ones_like(partners[0]),)
    vectors = _as_tuple(v, "v")
    found, wanted = ([tuple(tensor.shape) for tensor in group] for group in (vectors, partners))
    if found != wanted:
        raise RuntimeError(f"v must have the shapes {wanted}, but has {found}")
    return vectors


class _Gradient:
    """The gradient of a scalar function, as a function that remembers the scalar."""

    def __init__(self, func: Callable[..., Any], inputs: Any, strict: bool) -> None:
        self.func, self.model, self.strict = func, inputs, strict

    def __call__(self, *inputs: Tensor) -> Any:
        run = _Evaluation(self.func, inputs, True, self.strict)
        if not isinstance(run.result, Tensor) or run.result.numel() != 1:
            raise RuntimeError("second derivatives need a function that returns one tensor with a single element")
        self.value = run.result
        return _nested_like(self.model, run.vjp([rl.ones_like(run.result)]))

    def value_and_product(self, multiply: Callable[..., Any], v: Any, create_graph: bool) -> tuple[Tensor, Any]:
        """The scalar, and the product of its Hessian with `v` that `vjp` or `jvp` makes."""
        _, product = multiply(self, self.model, v, create_graph, self.strict)
        return self.value if create_graph else self.value.detach(), product


def _check_strategy(strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """`func(*inputs)`, and the product of `v` with its Jacobian."""
    run = _Evaluation(func, inputs, create_graph, strict)
    return run.finish(run.result, run.outputs), run.finish(inputs, run.vjp(_vectors(v, run.outputs)))


@enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """`func(*inputs)`, and the product of its Jacobian with `v`."""
    run = _Evaluation(func, inputs, create_graph, strict)
    return run.finish(run.result, run.outputs), run.finish(run.result, run.jvp(_vectors(v, run.inputs)))


def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The scalar `func(*inputs)`, and the product of `v` with its Hessian."""
    return _Gradient(func, inputs, strict).value_and_product(vjp, v, create_graph)


def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The scalar `func(*inputs)`, and the product of its Hessian with `v`. `vhp` is quicker, and equal if smooth."""
    return _Gradient(func, inputs, strict).value_and_product(jvp, v, create_graph)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivatives of each output by each input. Block `[i][j]` has shape `output[i].shape + input[j].shape`."""
    _check_strategy(strategy)
    run, blocks = _Evaluation(func, inputs, create_graph, strict), []
    for out in run.outputs:
        positions = rl.arange(out.numel(), device=out.device).view(out.shape)
        units = ((positions == position).to(out.dtype) for position in range(out.numel()))
        rows = [run.pull((out,), run.inputs, [unit], create_graph) for unit in units]
        block = [
            (rl.stack([row[index] for row in rows]) if rows else x.new_zeros(0)).reshape(out.shape + x.shape)
            for index, x in enumerate(run.inputs)
        ]
        blocks.append(run.finish(inputs, block))
    return _nested_like(run.result, blocks)


def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function. Block `[i][j]` has shape `input[i].shape + input[j].shape`."""
    return jacobian(_Gradient(func, inputs, strict), inputs, create_graph, strict, vectorize, outer_jacobian_strategy)
