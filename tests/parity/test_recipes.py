"""Short recipes from real scripts give PyTorch's answers. Each takes the library, a small model and a batch."""

import copy

import numpy as np
import pytest
import torch
import torchvision

import rushlight

RECIPES = []
recipe = RECIPES.append


def averaging(**options):
    def run(lib, model, x):
        swa = lib.optim.swa_utils
        chosen = {name: getattr(swa, value)(0.8) if "fn" in name else value for name, value in options.items()}
        averaged, optimizer = swa.AveragedModel(model, **chosen), lib.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            model(x).sin().sum().backward()
            optimizer.step()
            averaged.update_parameters(model)
        before = copy.deepcopy(averaged.state_dict())
        swa.update_bn([(x, None), (x * 2, None)], averaged.eval())
        return before, averaged.state_dict(), averaged(x), averaged.module[1].momentum

    return run


recipe(averaging())
recipe(averaging(avg_fn="get_ema_avg_fn"))
recipe(averaging(multi_avg_fn="get_ema_multi_avg_fn", use_buffers=True))


@recipe
def annealing_to_the_averaging_rate(lib, model, x):
    rates = []
    for arguments in (0.1, 3), ([0.2], 2, "linear"), (0.3, 0):
        optimizer = lib.optim.SGD(model.parameters(), lr=1.0)
        scheduler = lib.optim.swa_utils.SWALR(optimizer, *arguments)
        for _ in range(5):
            rates += scheduler.get_last_lr()
            optimizer.step()
            scheduler.step()
    return rates


@recipe
def meta_learning(lib, model, x):
    model[2].weight = model[0].weight
    weights = dict(model.named_parameters())
    steps = lib.autograd.grad(model(x).sin().sum(), list(weights.values()), create_graph=True)
    adapted = {name: weight - 0.1 * step for (name, weight), step in zip(weights.items(), steps, strict=True)}
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    (output := lib.func.functional_call(model, (adapted, buffers), x, strict=True)).cos().sum().backward()
    return output, [weight.grad for weight in model.parameters()], buffers, model.state_dict()


@recipe
def a_stateless_call_hands_back_assigned_buffers(lib, model, x):
    def count(module, inputs):
        module.calls = module.calls + 1

    model.register_buffer("calls", lib.tensor(0))
    model.register_forward_pre_hook(count)
    lib.func.functional_call(model, state := {"calls": lib.tensor(5)}, x)
    return state, model.calls


@recipe
def lazy_layers_learn_their_sizes(lib, model, x):
    nn = lib.nn
    lazy = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.LazyLinear(4)).to(x.device)
    optimizer, twin = lib.optim.SGD(lazy.parameters(), lr=0.1), copy.deepcopy(lazy[0])
    with pytest.raises(ValueError):
        lazy[0].weight.numel()
    before = repr(lazy[0].weight), list(lazy.state_dict())
    lazy(x)
    lazy.load_state_dict(model.state_dict())
    twin.load_state_dict(model[0].state_dict())
    lazy(x).sin().sum().backward()
    optimizer.step()
    return before, repr(lazy), type(lazy[0].weight) is nn.Parameter, lazy.state_dict(), twin(x)


@recipe
def positions_follow_edits(lib, model, x):
    names = [repr(model[-1])]
    model.add_module("extra", lib.nn.Tanh())
    names.append(repr(model[-1]))
    delattr(model, "0")
    model.add_module("0", lib.nn.ReLU())
    return names, [repr(model[index]) for index in range(4)]


@recipe
def lists_of_tensors(lib, model, x):
    firsts, seconds = [x.clone(), x[0].clone()], [x.sin(), x[1].cos()]
    lib._foreach_mul_(firsts, [2.0, 3.0])
    lib._foreach_add_(firsts, seconds, alpha=0.5)
    lib._foreach_lerp_(firsts, seconds, 0.1)
    lib._foreach_addcmul_(firsts, seconds, seconds, [0.3, 0.4])
    lib._foreach_addcdiv_(firsts, seconds, seconds, lib.tensor([0.3, 0.4]))
    lib._foreach_sub_(firsts, other=seconds)
    lib._foreach_maximum_(firsts, 0.1)
    return firsts, lib._foreach_norm(firsts, ord=1), lib._foreach_pow(0.9, seconds), lib._foreach_sqrt(firsts)


@recipe
def folding_a_norm(lib, model, x):
    model(x)
    conv = lib.nn.Conv1d(4, 4, 1, bias=False).to(x.device)
    conv.weight.data.copy_(model[0].weight.data[..., None])
    return lib.nn.utils.fuse_conv_bn_eval(conv.eval(), model[1].eval())(x[..., None])


@recipe
def vision_operators(lib, model, x):
    ops = (rushlight.vision if lib is rushlight else torchvision).ops
    model(x)
    frozen = ops.FrozenBatchNorm2d(4).to(x.device)
    frozen.load_state_dict(model[1].state_dict())
    losses = [ops.sigmoid_focal_loss(x, x.cos().abs(), *options) for options in ((), (-1, 1.5, "mean"))]
    dropped = ops.StochasticDepth(0.75, "row")(x.new_ones(200, 2))
    return repr(frozen), frozen(x[..., None, None]), losses, sorted(set(map(tuple, dropped.tolist())))


@recipe
def shot_noise(lib, model, x):
    lib.manual_seed(0)
    draws = lib.poisson(x.new_full((2000,), 3.0))
    with pytest.raises(RuntimeError):
        lib.poisson(-x.abs())
    return round(draws.mean().item()), round(draws.var().item()), str(draws.dtype), draws.equal(draws.round())


@recipe
def old_names(lib, model, x):
    with pytest.raises(RuntimeError, match="too small"):
        lib._check(len(x) > 9, lambda: "too small")
    ranges = lib.range(0, 3), lib.range(1, 0, -0.3), lib.range(2, 7, 2, dtype=lib.int64, device=x.device)
    return ranges, x.real, x.cpu().clone().T.apply_(lambda value: value**2), [*map(lib.typename, (x.cpu(), 1, len))]


@recipe
def switches(lib, model, x):
    class Old(lib.jit.ScriptModule):
        pass

    lib.cpu.synchronize()
    with lib.cpu.amp.autocast():
        dtypes = (lib.ones(1, 1) @ lib.ones(1, 1)).dtype, lib.get_autocast_gpu_dtype(), lib.get_autocast_cpu_dtype()
    return str(dtypes), x[:, lib.newaxis], lib.cosine_similarity(x, x + 1), isinstance(Old(), lib.nn.Module)


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [leaf for item in (value.items() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value.detach().cpu().numpy() if hasattr(value, "detach") else value]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("run", RECIPES)
def test_recipe(run, device):
    results = []
    for lib, where in (rushlight, device), (torch, "cpu"):
        rng = np.random.default_rng(0)
        model = lib.nn.Sequential(lib.nn.Linear(4, 4), lib.nn.BatchNorm1d(4), lib.nn.Linear(4, 4))
        for parameter in model.parameters():
            parameter.data.copy_(lib.tensor(rng.uniform(-1, 1, tuple(parameter.shape))))
        x = lib.tensor(rng.standard_normal((6, 4), np.float32), device=where)
        results.append(leaves(run(lib, model.to(where), x)))
    for ours, theirs in zip(*results, strict=True):
        if isinstance(theirs, np.ndarray | float):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4, strict=True)
        else:
            assert ours == theirs
