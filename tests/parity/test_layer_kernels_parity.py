"""Layers large enough for the fast kernels, in float32, against PyTorch in float64."""

import numpy as np
import pytest
import torch

import rushlight as rl
from operator_table import as_array, flatten

# A layer, made from either library's `nn`, and the shape of its input.
LAYERS = {
    "winograd": (lambda nn: nn.Conv2d(32, 48, 3, padding=1), (3, 32, 13, 18)),
    "strided winograd": (lambda nn: nn.Conv2d(64, 64, 3, 2, 1, bias=False), (2, 64, 16, 16)),
    "transposed winograd": (lambda nn: nn.ConvTranspose2d(48, 32, 4, 2, 1), (2, 48, 8, 7)),
    "winograd in a line": (lambda nn: nn.Conv1d(48, 64, 5, padding=2), (2, 48, 99)),
    "depthwise": (lambda nn: nn.Conv2d(20, 20, 5, padding=2, groups=20), (2, 20, 17, 19)),
    "pointwise": (lambda nn: nn.Conv2d(40, 24, 1), (2, 40, 16, 16)),
    "batch norm": (lambda nn: nn.BatchNorm2d(21), (5, 21, 7, 9)),
    "batch norm of long rows": (lambda nn: nn.BatchNorm1d(4, affine=False), (2, 4, 9001)),
    "lstm": (lambda nn: nn.LSTM(5, 70, bidirectional=True), (4, 53, 5)),
    "gru": (lambda nn: nn.GRU(5, 70, bidirectional=True), (4, 53, 5)),
    "gru of one step": (lambda nn: nn.GRU(3, 16, num_layers=2, bias=False), (1, 1, 3)),
    "lstm of one step": (lambda nn: nn.LSTM(3, 16, num_layers=2), (1, 1, 3)),
}


def results(lib, name, dtype, device, order):
    """The outputs, the layer's buffers, and the gradients of a loss of this order."""
    rng = np.random.default_rng(0)

    def draw(shape, scale=1.0):
        return lib.tensor(scale * rng.standard_normal(tuple(shape), dtype=np.float32), dtype=dtype, device=device)

    build, shape = LAYERS[name]
    layer = build(lib.nn).to(device, dtype)
    for parameter in layer.parameters():
        parameter.data = draw(parameter.shape, 0.125)
    input = (draw(shape) + 3).requires_grad_()
    outputs, leaves = flatten(layer(input)), [input, *layer.parameters()]
    grads = lib.autograd.grad(outputs, leaves, [draw(output.shape) for output in outputs], create_graph=order == 2)
    if order == 2:
        grads = lib.autograd.grad((grads[0] * draw(shape)).sum(), leaves[:2], allow_unused=True, materialize_grads=True)
    return [as_array(tensor) for tensor in [*outputs, *layer.buffers(), *grads]]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", LAYERS)
def test_layer_is_accurate(name, order, device):
    expected = results(torch, name, torch.float64, "cpu", order)
    for found, wanted in zip(results(rl, name, rl.float32, device, order), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())
