"""Optimizers and schedulers make PyTorch's updates, keep its state, and resume from its checkpoints."""

import copy
import warnings

import numpy as np
import pytest
import torch

import rushlight
from operator_table import as_array

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OPTIMIZERS = """SGD(p,0.05) SGD(p,0.05,0.9,0.1,0.1) SGD(p,0.02,0.8,nesterov=True,maximize=True) SGD(p,tensor(0.05),0.5)
Adam(p) Adam(p,0.1,(0.8,0.9),1e-3,0.1,maximize=True) Adam(p,0.1,(0.5,0.6),amsgrad=True,weight_decay=0.1) AdamW(p,0.1)
AdamW(p,0.1,(0.5,0.6),amsgrad=True,maximize=True) AdamW(p,tensor(0.1),foreach=False) Adamax(p,0.1,weight_decay=0.1)
NAdam(p,0.1,weight_decay=0.1,momentum_decay=0.5) NAdam(p,0.1,weight_decay=0.1,decoupled_weight_decay=True)
RAdam(p,0.1,(0.9,0.95),1e-2,0.1) RAdam(p,0.1,weight_decay=0.1,decoupled_weight_decay=True,maximize=True) Adagrad(p)
Adagrad(p,0.1,0.1,0.1,0.5,maximize=True) RMSprop(p) RMSprop(p,0.01,0.9,1e-3,0.1,0.5,True) Adadelta(p)
Adadelta(p,2,0.5,1e-3,0.1,maximize=True) Muon(p,0.02)
Muon(p,0.02,0.3,0.5,False,ns_steps=2,adjust_lr_fn='match_rms_adamw') LBFGS(p[:1],0.1,2,history_size=3)"""
SCHEDULERS = """StepLR(o,3,0.5) MultiStepLR(o,[0,2,5,5,9],0.5) ExponentialLR(o,0.9) ConstantLR(o,0.5,4)
LinearLR(o,0.1,0.8,6) LinearLR(o,1.0,0.0,4) PolynomialLR(o,9,2) CosineAnnealingLR(o,5,0.01)
LambdaLR(o,[lambda(e):e/7,lambda(e):0.9**e]) MultiplicativeLR(o,lambda(e):e/5) CosineAnnealingWarmRestarts(o,3)
CosineAnnealingWarmRestarts(o,2,2,0.01) CyclicLR(o,0.01,[0.1,0.2],3,2)
CyclicLR(o,0.01,0.1,2,mode='triangular2',cycle_momentum=False) CyclicLR(o,0.01,0.1,2,mode='exp_range',gamma=0.9)
CyclicLR(o,0.01,0.1,2,scale_fn=lambda(x):1/x) OneCycleLR(o,[1,2],20)
OneCycleLR(o,1,None,4,5,0.2,'linear',three_phase=True) ReduceLROnPlateau(o,patience=1,cooldown=2,min_lr=[0,0.004])
ReduceLROnPlateau(o,'max',0.5,0,0.1,'abs') ChainedScheduler([ConstantLR(o,0.5,3),ExponentialLR(o,0.9)])
SequentialLR(o,[LinearLR(o,0.1,1,4),CosineAnnealingLR(o,6),StepLR(o,2)],[4,10])
SequentialLR(o,[ChainedScheduler([LinearLR(o),StepLR(o,2)]),LambdaLR(o,lambda(e):1/(e+2))],[5])
SequentialLR(o,[LinearLR(o,total_iters=0),StepLR(o,2)],[0]) SequentialLR(o,[LinearLR(o),StepLR(o,2)],[3],5)"""
SCHEDULERS = [source.replace("lambda(e)", "lambda e").replace("lambda(x)", "lambda x") for source in SCHEDULERS.split()]
REFUSED = """SGD([]) SGD(p[0]['params'][0]) SGD([1]) SGD(p,-1) SGD(p,nesterov=True) SGD(p+p) Adam(p,betas=(1.0,0.9))
Adam(p,eps=-1) Adadelta(p,rho=2) RMSprop(p,momentum=-1) SGD([p[0]['params'][0]*2]) SGD([{'params':{tensor(1.0)}}])
Muon([tensor([1.0])]) Muon(p,adjust_lr_fn='x') LBFGS(p) StepLR(p,1) StepLR(SGD(p),1,last_epoch=3) LinearLR(SGD(p),0)
LambdaLR(SGD(p),[abs]) OneCycleLR(SGD(p),1) CyclicLR(Adagrad(p),0,1) ReduceLROnPlateau(SGD(p),factor=1)
CosineAnnealingWarmRestarts(SGD(p),0) SequentialLR(SGD(p),[StepLR(SGD(p),1)],[]) ChainedScheduler([])
SGD(p[:1]).load_state_dict(SGD(p).state_dict())"""


def build(lib, source, **names):
    return eval(source, vars(lib.optim) | vars(lib.optim.lr_scheduler) | {"tensor": lib.tensor} | names)


def groups(lib, device="cpu"):
    rng = np.random.default_rng(0)
    shapes = [(3, 4), (5, 2), (2, 2), (4, 3)]
    first, *rest = (lib.tensor(rng.standard_normal(s, np.float32), device=device, requires_grad=True) for s in shapes)
    return [{"params": rest}, {"params": [first], "lr": 0.03}]


def train(optimizer, steps):
    """The second parameter joins late, and the third never gets a gradient."""
    params = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def closure():
        optimizer.zero_grad()
        used = [p for index, p in enumerate(params) if index != 2 and (index != 1 or step > 1)]
        loss = sum((p - 0.3).cosh().sum() + p.sum().sin() for p in used)
        loss.backward()
        return loss

    losses = []
    for step in steps:  # noqa: B007
        losses.append(optimizer.step(closure).item())
    return {"losses": losses, "params": params, **optimizer.state_dict()}


def assert_close(ours, theirs, tolerance, path="result"):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), path
        for key in theirs:
            assert_close(ours[key], theirs[key], tolerance, f"{path}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_close(*pair, tolerance, f"{path}[{index}]")
    elif isinstance(theirs, torch.Tensor | float):
        np.testing.assert_allclose(as_array(ours), as_array(theirs), rtol=tolerance, atol=tolerance / 10, err_msg=path)
    else:
        assert ours == theirs, path


def handed_over(value):
    """PyTorch's state, with its tensors as ours."""
    if isinstance(value, dict):
        return {key: handed_over(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(handed_over, value))
    return rushlight.tensor(value.detach().numpy()) if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("source", OPTIMIZERS.split())
def test_optimizers(source, device):
    ours, theirs = build(rushlight, source, p=groups(rushlight, device)), build(torch, source, p=groups(torch))
    assert repr(ours) == repr(theirs)
    # Muon rounds to bfloat16, where one tie that falls the other way shows.
    tolerance = {"Muon": 2e-2, "LBFGS": 2e-3}.get(type(ours).__name__, 1e-4)

    def compare(steps):
        found, expected = train(ours, steps), train(theirs, steps)
        for state in (*found["state"].values(), *expected["state"].values()):
            state.pop("al", None)  # Scratch space.
        assert_close(found, expected, tolerance)

    compare(range(4))
    ours = build(rushlight, source, p=[{"params": group["params"]} for group in ours.param_groups])
    ours.load_state_dict(handed_over(theirs.state_dict()))
    compare(range(4, 9))


def test_lbfgs_with_a_line_search_is_as_quick_to_the_minimum(device):
    def solve(lib, device):
        x = lib.tensor([-1.2, 1.0, -0.5, 0.8], device=device, requires_grad=True)
        optimizer = lib.optim.LBFGS([x], max_iter=100, line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            return loss

        optimizer.step(closure)
        return x.tolist(), optimizer.state[x]["func_evals"]

    (found, evaluations), (expected, allowed) = solve(rushlight, device), solve(torch, "cpu")
    assert found == pytest.approx(expected, abs=1e-3)
    assert evaluations <= 1.3 * allowed


def schedule(scheduler, epochs, jump=False):
    seen = []
    for epoch in epochs:
        with warnings.catch_warnings(action="ignore"):
            scheduler.step(*[np.cos(epoch / 2)] if "Plateau" in type(scheduler).__name__ else [epoch] if jump else [])
        seen.append(copy.deepcopy((scheduler.get_last_lr(), scheduler.optimizer.state_dict()["param_groups"])))
    return seen


@pytest.mark.parametrize("optimizer", ["SGD(p,0.1,0.9)", "Adam(p,0.1)"])
@pytest.mark.parametrize("source", SCHEDULERS)
def test_schedulers(source, optimizer):
    def fresh(lib):
        return build(lib, source, o=build(lib, optimizer, p=groups(lib)))

    ours, theirs = fresh(rushlight), fresh(torch)
    assert_close(ours.get_last_lr(), theirs.get_last_lr(), 1e-9)
    assert_close(schedule(ours, range(7)), schedule(theirs, range(7)), 1e-9)
    saved = copy.deepcopy((theirs.optimizer.state_dict(), theirs.state_dict()))
    assert ours.state_dict().keys() == saved[1].keys()
    resumed = fresh(rushlight)
    resumed.optimizer.load_state_dict(saved[0])
    resumed.load_state_dict(saved[1])
    expected = schedule(theirs, range(7, 19))
    for scheduler in (ours, resumed):
        assert_close(schedule(scheduler, range(7, 19)), expected, 1e-9)


SIMPLE = [source for source in SCHEDULERS if not source.startswith(("Reduce", "Chained", "Sequential"))]


@pytest.mark.parametrize("source", SIMPLE)
def test_schedulers_jump_resume_and_respect_edits(source):
    def run(lib):
        optimizer = build(lib, "SGD(p,0.1,0.9)", p=groups(lib))
        scheduler = build(lib, source, o=optimizer)
        seen = schedule(scheduler, range(2))
        optimizer.param_groups[0]["lr"] *= 3
        seen += schedule(scheduler, range(2))
        scheduler = build(lib, f"{source[:-1]},last_epoch=3)", o=optimizer)
        return seen + schedule(scheduler, range(3)) + schedule(scheduler, [11, 2, 7], jump=True)

    assert_close(run(rushlight), run(torch), 1e-9)


@pytest.mark.parametrize("source", REFUSED.split())
def test_errors(source):
    with pytest.raises(Exception) as expected:
        build(torch, source, p=groups(torch))
    with pytest.raises(expected.type):
        build(rushlight, source, p=groups(rushlight))


def test_everything_has_a_row():
    tested = {source.partition("(")[0] for source in [*OPTIMIZERS.split(), *SCHEDULERS]}
    names = {name for name in dir(rushlight.optim) if name[0].isupper()} | set(rushlight.optim.lr_scheduler.__all__)
    assert names - tested == {"Optimizer", "LRScheduler"}


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {"momentum": 0.9}), ("Adam", {}), ("AdamW", {}), ("RMSprop", {})]
)
def test_a_parameter_listed_twice_moves_twice(name, options, device):
    results = []
    for lib, where in (rushlight, device), (torch, "cpu"):
        parameter = lib.nn.Parameter(lib.linspace(-1, 1, 100_000, device=where))
        with pytest.warns(UserWarning, match="duplicate"):
            optimizer = getattr(lib.optim, name)([parameter, parameter], lr=0.1, **options)
        for step in range(3):
            parameter.grad = lib.full_like(parameter, step + 1)
            optimizer.step()
        results.append(parameter.detach().cpu().numpy())
    np.testing.assert_allclose(*results, atol=1e-5)
