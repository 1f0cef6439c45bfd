"""Activations. With `inplace=True`, or a name that ends in an underscore, the result overwrites the input."""

import warnings

import rushlight as rl
from rushlight._core import Generator, Tensor, kernels
from rushlight._core import dtype as DType

from ._arguments import widen

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid", "hardswish",
    "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6",
    "relu_", "rrelu", "rrelu_", "selu", "selu_", "sigmoid", "silu", "softmax", "softmin", "softplus", "softshrink",
    "softsign", "tanh", "tanhshrink", "threshold", "threshold_",
]  # fmt: skip

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return input.relu_() if inplace else input.relu()


def relu_(input: Tensor) -> Tensor:
    """`relu` in place."""
    return input.relu_()


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`min(max(x, 0), 6)`."""
    return hardtanh(input, 0, 6, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or its approximation by `"tanh"`."""
    return kernels.gelu(input, approximate)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return kernels.silu_(input) if inplace else kernels.silu(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return kernels.mish_(input) if inplace else kernels.mish(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return kernels.hardswish_(input) if inplace else kernels.hardswish(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`x / 6 + 1 / 2`, clamped to [0, 1]."""
    return kernels.hardsigmoid_(input) if inplace else kernels.hardsigmoid(input)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return input.sigmoid()


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return kernels.logsigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return input.tanh()


def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return kernels.tanhshrink(input)


def softsign(input: Tensor) -> Tensor:
    """`x / (1 + |x|)`."""
    return kernels.softsign(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and plain `x` where `beta * x` exceeds `threshold`."""
    return kernels.softplus(input, beta, threshold)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` clamped to [min_val, max_val]."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val ({min_val}) must not exceed max_val ({max_val})")
    if not input.is_floating_point():
        min_val, max_val = int(min_val), int(max_val)
        if min_val < 0 and not input.dtype.is_signed:
            raise RuntimeError(f"hardtanh: {input.dtype} cannot hold the limit {min_val}: convert to a signed dtype")
    return (kernels.hardtanh_ if inplace else kernels.hardtanh)(input, min_val, max_val)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh` in place."""
    return hardtanh(input, min_val, max_val, True)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Zero where `|x| <= lambd`, and `x` elsewhere."""
    return kernels.hardshrink(input, lambd)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`x` moved towards zero by at most `lambd`."""
    if lambd < 0:
        raise RuntimeError(f"softshrink: lambd must not be negative, but it is {lambd}")
    return kernels.softshrink(input, lambd)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where `x <= threshold`, and `x` elsewhere."""
    if not input.is_floating_point():
        threshold, value = int(threshold), int(value)
    return (kernels.threshold_ if inplace else kernels.threshold)(input, threshold, value)


_threshold = threshold  # The parameter of the same name hides the function below.


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """`threshold` in place."""
    return _threshold(input, threshold, value, True)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return (kernels.elu_ if inplace else kernels.elu)(input, alpha, 1.0, 1.0)


def elu_(input: Tensor, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Tensor:
    """`elu` in place, with the result scaled by `scale` and the exponent by `input_scale`."""
    return kernels.elu_(input, alpha, scale, input_scale)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise RuntimeError("celu: alpha divides the input, so it must not be 0")
    return (kernels.elu_ if inplace else kernels.elu)(input, alpha, 1.0, 1 / alpha)


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`celu` in place."""
    return celu(input, alpha, True)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """The scaled `elu` that preserves zero mean and unit variance."""
    return (kernels.elu_ if inplace else kernels.elu)(input, SELU_ALPHA, SELU_SCALE, 1.0)


def selu_(input: Tensor) -> Tensor:
    """`selu` in place."""
    return selu(input, True)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return (kernels.leaky_relu_ if inplace else kernels.leaky_relu)(input, negative_slope)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu` in place."""
    return kernels.leaky_relu_(input, negative_slope)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learned slope: a single one, or one for each channel (dimension 1)."""
    channels = input.size(1) if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu: the weight must hold one slope, or a vector of {channels} for input {tuple(input.shape)}, "
            f"but its shape is {tuple(weight.shape)}"
        )
    return kernels.leaky_relu(input, weight.reshape((-1, *[1] * (input.ndim - 2)) if input.ndim else ()))


def _rrelu_slope(
    input: Tensor, lower: float, upper: float, training: bool, generator: Generator | None
) -> Tensor | float:
    if lower > upper:
        raise RuntimeError(f"rrelu: lower ({lower}) must not exceed upper ({upper})")
    return rl.empty_like(input).uniform_(lower, upper, generator=generator) if training else (lower + upper) / 2


def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """`leaky_relu` with slopes drawn from [lower, upper] in training, and their mean otherwise."""
    slope = _rrelu_slope(input, lower, upper, training, None)
    return (kernels.leaky_relu_ if inplace else kernels.leaky_relu)(input, slope)


def rrelu_(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Generator | None = None,
) -> Tensor:
    """`rrelu` in place."""
    return kernels.leaky_relu_(input, _rrelu_slope(input, lower, upper, training, generator))


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `input` along `dim`, gated by the sigmoid of the second half."""
    if input.ndim == 0 or input.size(dim) % 2:
        raise RuntimeError(f"glu: dimension {dim} must have an even size, but the shape is {tuple(input.shape)}")
    value, gate = input.chunk(2, dim)
    return value * gate.sigmoid()


def _implicit_dim(name: str, input: Tensor, stacklevel: int) -> int:
    dim = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"{name} without a dimension is deprecated: pass dim={dim}", stacklevel=stacklevel)
    return dim


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """`exp(x)`, scaled to sum to one along `dim`."""
    return input.softmax(_implicit_dim("softmax", input, _stacklevel) if dim is None else dim, dtype=dtype)


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """`softmax(-x)`."""
    return (-input).softmax(_implicit_dim("softmin", input, _stacklevel) if dim is None else dim, dtype=dtype)


def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return input.log_softmax(_implicit_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype=dtype)


def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A relaxed one-hot sample. With `hard` its value is one-hot, and its gradient stays that of the relaxation."""
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: eps is deprecated and has no effect", stacklevel=2)
    wide = widen(logits)
    uniform = rl.rand_like(wide).clamp_min(rl.finfo(wide.dtype).tiny)
    soft = ((wide - (-uniform.log()).log()) / tau).softmax(dim).to(logits.dtype)
    if not hard:
        return soft
    return rl.zeros_like(soft).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0) + (soft - soft.detach())
