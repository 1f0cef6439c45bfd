import gc
import threading
import weakref

import pytest

import rushlight as rl
from rushlight.autograd import Function, Variable, functional, grad, gradcheck, gradgradcheck
from rushlight.autograd.function import once_differentiable
from rushlight.autograd.gradcheck import GradcheckError
from rushlight.testing import assert_close


def leaf(*values, **options):
    return rl.tensor(values, requires_grad=True, **options)


def function(forward, backward=None):
    methods = {"forward": forward} | ({"backward": backward} if backward else {})
    return type("Custom", (Function,), {name: staticmethod(method) for name, method in methods.items()}).apply


MODES = [
    (rl.no_grad, False),
    (rl.enable_grad, True),
    (rl.inference_mode, False),
    (lambda: rl.inference_mode(False), True),
    (lambda: rl.set_grad_enabled(False), False),
    (lambda: rl.set_grad_enabled(True), True),
]


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize(("mode", "enabled"), MODES)
def test_a_mode_holds_inside_and_is_undone(mode, enabled, outer):
    with rl.set_grad_enabled(outer):

        @mode()
        def recurse(depth):
            return recurse(depth - 1) if depth else rl.is_grad_enabled()

        @mode()
        def generate():
            yield (yield rl.is_grad_enabled())
            return "done"

        assert rl.is_grad_enabled() == outer
        assert recurse(2) == enabled
        steps = generate()
        assert (next(steps), rl.is_grad_enabled(), steps.send("echo")) == (enabled, outer, "echo")
        with pytest.raises(StopIteration, match="done"):
            next(steps)
        with pytest.raises(KeyError), mode():
            assert (leaf(1.0) * 2).requires_grad == enabled
            raise KeyError
        assert rl.is_grad_enabled() == outer


def test_modes_decorate_without_parentheses_and_stay_in_their_thread():
    assert not rl.no_grad(lambda: rl.is_grad_enabled())()
    assert rl.inference_mode(rl.is_inference_mode_enabled)()
    seen = []
    with rl.inference_mode():
        thread = threading.Thread(target=lambda: seen.append((rl.is_grad_enabled(), rl.is_inference_mode_enabled())))
        thread.start()
        thread.join()
    assert seen == [(True, False)]


def test_backward_with_seeds_and_inputs(device):
    x, y = leaf(1.0, 2.0, device=device), leaf(3.0, 4.0, device=device)
    rl.autograd.backward([x * y, x.sum()], [y.detach(), None], inputs=[x])
    assert (x.grad.tolist(), y.grad) == ([10.0, 17.0], None)


def test_grad_of_unused_batched_and_named_inputs(device):
    x, unused = leaf(1.0, 2.0, device=device), leaf(0.0, device=device)
    assert grad(x.sum(), [x, unused], allow_unused=True)[1] is None
    assert grad(x.sum(), [x, unused], materialize_grads=True)[1].tolist() == [0.0]
    assert grad(x * x, x, rl.eye(2, device=device), is_grads_batched=True)[0].tolist() == [[2.0, 0.0], [0.0, 4.0]]
    assert grad(x.sum(), {"x": x})["x"].tolist() == [1.0, 1.0]
    assert x.grad is None


def mark(name, result):
    def forward(ctx, x):
        getattr(ctx, name)(x if name == "mark_dirty" else 1)
        return result(x)

    return function(forward)


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (RuntimeError, lambda x: grad(x * 2, x)),
        (RuntimeError, lambda x: grad(x.sum(), leaf(1.0))),
        (RuntimeError, lambda x: grad(x.sum(), rl.ones(1))),
        (RuntimeError, lambda x: grad(x.detach().sum(), x)),
        (RuntimeError, lambda x: grad(x * 2, x, rl.ones(3))),
        (RuntimeError, lambda x: grad(x * 2, x, [x, x])),
        (RuntimeError, lambda x: rl.autograd.backward(x.sum(), inputs=[])),
        (ValueError, lambda x: grad(x.sum(), x, allow_unused=False, materialize_grads=True)),
        (NotImplementedError, lambda x: function(lambda ctx, x: x * 2)(x).sum().backward()),
        (RuntimeError, lambda x: function(lambda ctx, x: x * 2, lambda ctx, g: (g, g))(x).sum().backward()),
        (RuntimeError, lambda x: function(lambda ctx, x, n: x * n, lambda ctx, g: (g, g))(x, 2).sum().backward()),
        (RuntimeError, lambda x: function(lambda ctx, x: x * 2, lambda ctx, g: rl.ones(3))(x).sum().backward()),
        (TypeError, lambda x: function(lambda ctx, x: x * 2, lambda ctx, g: 1.0)(x).sum().backward()),
        (ZeroDivisionError, lambda x: function(lambda ctx, x: x * 2, lambda ctx, g: 1 / 0)(x).sum().backward()),
        (TypeError, lambda x: mark("save_for_backward", rl.neg)(x)),
        (RuntimeError, lambda x: mark("mark_dirty", rl.neg)(x * 1)),
        (RuntimeError, lambda x: mark("mark_dirty", rl.Tensor.neg_)(x)),
        (RuntimeError, lambda x: functional.vjp(rl.sin, x)),
        (RuntimeError, lambda x: functional.jvp(rl.sin, x, rl.ones(3))),
        (RuntimeError, lambda x: functional.hessian(rl.sin, x)),
        (RuntimeError, lambda x: functional.jacobian(lambda a, b: a * 2, (x, x), strict=True)),
        (TypeError, lambda x: functional.jacobian(rl.sin, [x])),
        (ValueError, lambda x: gradcheck(rl.sin, x.detach())),
        (TypeError, lambda x: rl.enable_grad(False)),
    ],
)
def test_misuse(error, misuse):
    with pytest.raises(error):
        misuse(leaf(1.0, 2.0))


class Exp(Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(None, y)
        return y

    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.saved_tensors[1]


class Scale(Function):
    @staticmethod
    def forward(x, y, factor=2.0):
        return x * y * factor

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2])
        ctx.factor = inputs[2]

    @staticmethod
    def backward(ctx, upstream):
        x, y = ctx.saved_tensors
        return upstream * y * ctx.factor, upstream * x * ctx.factor if ctx.needs_input_grad[1] else None, None


class Triple(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(3)

    @staticmethod
    def backward(ctx, upstream):
        return upstream * 3


def triple_a_view(x):
    y = x * x
    Triple.apply(y[1:])
    return y


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    "program",
    [
        Exp.apply,
        lambda x: Scale.apply(x, x.sin()),
        lambda x: Scale.apply(x, x[:1], factor=0.5),
        lambda x: Scale.apply(x * x, rl.ones(3)),
        lambda x: Triple.apply(x * x),
        triple_a_view,
        lambda x: function(lambda ctx, x: x, lambda ctx, g: g)(x).sin(),
    ],
)
def test_functions_have_first_and_second_derivatives(program, fast):
    x = leaf(0.5, -1.0, 2.0, dtype=rl.float64)
    assert gradcheck(program, x, fast_mode=fast)
    assert gradgradcheck(program, x, fast_mode=fast, gen_non_contig_grad_outputs=True)
    assert x.tolist() == [0.5, -1.0, 2.0]


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("wrong", [function(lambda ctx, x: x * 2, lambda ctx, g: g), rl.Tensor.detach])
def test_gradcheck_finds_a_wrong_gradient(wrong, fast):
    x = leaf(1.0, 2.0, dtype=rl.float64)
    assert not gradcheck(wrong, x, raise_exception=False, fast_mode=fast)
    with pytest.raises(GradcheckError, match="output 0 by input 0"):
        gradcheck(wrong, x, fast_mode=fast)


def test_gradgradcheck_finds_a_gradient_cut_from_the_graph():
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    sine, x = function(forward, lambda ctx, g: g * ctx.slope), leaf(1.0, 2.0, dtype=rl.float64)
    assert gradcheck(sine, x)
    assert not gradgradcheck(sine, x, raise_exception=False)


@pytest.mark.parametrize("materialize", [False, True])
def test_mixed_outputs(device, materialize):
    def forward(ctx, x):
        constant = x + 1
        ctx.mark_non_differentiable(constant)
        ctx.set_materialize_grads(materialize)
        return x * 2, x * 3, constant, x.long(), "label"

    def backward(ctx, *grads):
        seen.extend(None if g is None else g.tolist() for g in grads)
        return grads[0] * 2

    x, seen = leaf(1.0, device=device), []
    outputs = function(forward, backward)(x)
    assert [out.requires_grad for out in outputs[:4]] == [True, True, False, False]
    assert outputs[0].grad_fn.name() == "CustomBackward"
    outputs[0].backward()
    assert seen == [[1.0], *[[0] if materialize else None] * 3, None]
    assert x.grad.tolist() == [2.0]


def test_saved_tensors_are_version_checked():
    y = Exp.apply(leaf(1.0))
    y.add_(1)
    with pytest.raises(RuntimeError, match=r"in.?place"):
        y.backward()


def test_once_differentiable():
    double, x = function(lambda ctx, x: x * 2, once_differentiable(lambda ctx, g: g * 2)), leaf(3.0)
    (first,) = grad(double(x) ** 2, x, create_graph=True)
    assert first.tolist() == [24.0]
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.backward()


def test_a_function_leaves_no_cycle():
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(x, y)
        contexts.append(weakref.ref(ctx))
        return y

    contexts = []
    gc.disable()
    try:
        y = function(forward)(leaf(1.0))
        assert contexts[0]() is not None
        del y
        assert contexts[0]() is None
    finally:
        gc.enable()


def test_functional_agrees_with_the_closed_form(device):
    a = rl.tensor([[1.0, 2.0], [3.0, 4.0]], device=device)
    x, v = rl.tensor([0.5, -1.0], device=device), rl.tensor([2.0, 3.0], device=device)
    jacobian, hessian = a * x.cos(), a + a.T

    def vector(x):
        return a @ x.sin()

    def scalar(x):
        return x @ a @ x

    with rl.no_grad():
        assert_close(functional.jacobian(vector, x), jacobian)
        assert_close(functional.vjp(vector, x, v), (vector(x), v @ jacobian))
        assert_close(functional.jvp(vector, x, v), (vector(x), jacobian @ v))
        assert_close(functional.hessian(scalar, x), hessian)
        assert_close(functional.hvp(scalar, x, v), (scalar(x), hessian @ v))
        assert_close(functional.vhp(scalar, x, v), (scalar(x), v @ hessian))
    blocks = functional.jacobian(lambda p, q: (p * q, q.sum()), (x, x))
    assert_close(blocks, ((x.diag(), x.diag()), (x * 0, x * 0 + 1)))
    assert functional.jacobian(vector, x.requires_grad_(), create_graph=True).requires_grad


def test_anomaly_detection_names_the_operation(device):
    x = leaf(0.0, device=device)
    with rl.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="sqrt"):
        (x.sqrt() * 0).backward()
    with rl.autograd.set_detect_anomaly(True):
        assert rl.is_anomaly_enabled()
    assert grad(x.sqrt() * 0, x)[0].isnan().item()


def test_variable_is_a_leaf_over_the_same_memory():
    data = leaf(1.0) * 2
    variable = Variable(data, requires_grad=True)
    assert isinstance(data, Variable)
    assert (variable.is_leaf, variable.requires_grad, variable.data_ptr()) == (True, True, data.data_ptr())


def test_hooks_run_in_order_and_can_be_removed(device):
    x, seen = leaf(1.0, 2.0, device=device), []
    y = x * 3
    y.retain_grad()
    y.register_hook(lambda g: g + 1)
    doubling = y.register_hook(lambda g: g * 2)
    x.register_hook(lambda g: seen.append(g.tolist()))
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.tolist()))
    y.sum().backward(retain_graph=True)
    doubling.remove()
    y.sum().backward()
    assert seen == [[12, 12], [12, 12], [6, 6], [18, 18]]
    assert y.grad.tolist() == [6, 6]


@pytest.mark.parametrize(
    ("hook", "error"),
    [(lambda g: 1 / 0, ZeroDivisionError), (lambda g: g.sum(), RuntimeError), (lambda g: "text", TypeError)],
)
def test_a_bad_hook_raises_and_leaves_the_leaf_usable(hook, error):
    x = leaf(1.0, 2.0)
    handle = x.register_hook(hook)
    with pytest.raises(error):
        x.sum().backward()
    handle.remove()
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


@pytest.mark.parametrize("make", [lambda: leaf(1.0), lambda: leaf(1.0) * 2])
def test_a_cycle_through_a_hook_is_collected(make):
    class Holder:
        def hook(self, g):
            return g

    holder = Holder()
    holder.tensor = make()
    holder.tensor.register_hook(holder.hook)
    alive = weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("combine", [rl.add, lambda a, b: rl.cat([a, b])[:2] + b * 0 + b, lambda a, b: (a + b).view(2)])
def test_gradients_share_no_memory(combine, device):
    a, b, seed = leaf(1.0, 2.0, device=device), leaf(3.0, 4.0, device=device), rl.ones(2, device=device)
    combine(a, b).backward(seed)
    a.grad.mul_(5)
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([5, 5], [1, 1], [1, 1])


def test_the_graph_is_freed_unless_retained(device):
    x = leaf(2.0, device=device)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 8


@pytest.mark.parametrize("overwrite", [rl.Tensor.zero_, lambda y: y[:1].add_(1), lambda y: y.detach().fill_(2)])
def test_overwriting_what_a_gradient_reads_is_caught(overwrite, device):
    x = leaf(1.0, 2.0, device=device)
    result, operand = x.exp(), x + 0
    sine = operand.sin()
    for saved, output in (result, result), (operand, sine):
        overwrite(saved)
        with pytest.raises(RuntimeError, match="inplace"):
            output.sum().backward()


def test_a_quotient_can_be_changed_in_place(device):
    a, b = leaf(6.0, device=device), leaf(2.0, device=device)
    y = a / b
    y += 1
    y /= b
    y *= 4
    assert [g.item() for g in grad(y, (a, b))] == [1, -7]
