"""`nn.functional` and `distributions` against PyTorch: values, gradients, errors and signatures."""

import inspect

import numpy as np
import pytest
import torch

import distribution_rows
import functional_rows
import rushlight as rl
from operator_table import assert_same, parametrize

ROWS = [*functional_rows.ROWS, *distribution_rows.ROWS, *distribution_rows.DIVERGENCES]
REFUSED = [row for row in ROWS + functional_rows.RANDOM_ROWS + distribution_rows.REFUSALS if row.error]
F, D = rl.nn.functional, rl.distributions

pytestmark = pytest.mark.filterwarnings("ignore")


@parametrize([row for row in ROWS if not row.error])
def test_values_and_gradients(row):
    # tests/python holds the GPU to the CPU on the same rows.
    assert_same(row.results(), row.results(lib=torch), row.tolerance)


@parametrize(REFUSED)
def test_pytorch_raises_the_same_class(row):
    with pytest.raises(row.error):
        row.call(*row.tensors(lib=torch)[:2], lib=torch)


def is_raised_by_autocast(row):
    """PyTorch composes the losses that are left out in Python, so its autocast never sees them."""
    name = row.name.rpartition(".")[2]
    composed = ("gaussian_nll_loss", "multilabel_soft_margin_loss", "triplet_margin_with_distance_loss")
    is_composed = name in composed or (name in ("mse_loss", "l1_loss") and "weight" in row.kwargs)
    return name in (*functional_rows.ARGUMENTS_OF_LOSSES, "ctc_loss", "grid_sample") and not is_composed


@parametrize([row for row in functional_rows.ROWS if not row.error and is_raised_by_autocast(row)])
def test_autocast_computes_losses_and_sampling_in_float32(row):
    results = []
    for lib in rl, torch:
        args, kwargs, _ = row.tensors(precision=np.float16, lib=lib)
        with lib.autocast("cpu", lib.float16):
            # A wrapper's own steps would round differently.
            results.append(row.but(wrapper=None).call(args, kwargs, lib=lib))
    assert_same(*results, row.tolerance)


def parameters(function):
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


def uniform(default):
    """A schema repeats a default for each axis, and writes a missing stride as an empty list."""
    return (default[0] if default else None) if isinstance(default, list) else default


def pytorch_parameters(name):
    theirs = getattr(torch.nn.functional, f"{name}_with_indices", None) or getattr(torch.nn.functional, name)
    if inspect.isfunction(theirs):
        return parameters(theirs)
    packet = getattr(torch.ops.aten, {"logsigmoid": "log_sigmoid"}.get(name, name))
    schema = getattr(packet, "default" if "default" in packet.overloads() else "input")._schema
    return [
        (
            "input" if argument.name == "self" else argument.name,
            uniform(argument.default_value) if argument.has_default_value() else inspect.Parameter.empty,
        )
        for argument in schema.arguments
    ]


@pytest.mark.parametrize("name", [name for name in dir(F) if not name.startswith("_") and name != "dilation2d"])
def test_signature_of_a_function(name):
    added = [("half_pixel", None)] if name == "interpolate" else []
    assert parameters(getattr(F, name)) == pytorch_parameters(name) + added


@pytest.mark.parametrize("name", [name for name in D.__all__ if callable(getattr(D, name))])
def test_signature_of_a_distribution(name):
    ours, theirs = getattr(D, name), getattr(torch.distributions, name)
    assert parameters(ours) == parameters(theirs)
    if hasattr(ours, "log_prob"):
        for method in ["sample", "rsample", "log_prob", "cdf", "icdf", "entropy", "expand", "enumerate_support"]:
            # PyTorch's mixture alone calls the scored value `x`.
            expected = [
                ("value" if key == "x" else key, default) for key, default in parameters(getattr(theirs, method))
            ]
            assert parameters(getattr(ours, method)) == expected
