import copy
import gc
import multiprocessing
import os
import pickle

import numpy as np
import pytest

import rushlight as rl
from rushlight._tensor.legacy import LEGACY_NAMES
from rushlight._tensor.printing import printoptions
from rushlight.testing import assert_close
from rushlight.utils.dlpack import to_dlpack

NAN, INF = float("nan"), float("inf")


class Tagged(rl.Tensor):
    __slots__ = ("slot",)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: rl.tensor([[1.0, 2.5], [3.0, -4.0]]), "tensor([[ 1.0000,  2.5000],\n        [ 3.0000, -4.0000]])"),
        (lambda: rl.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (lambda: rl.tensor([1e-6, NAN]), "tensor([1.0000e-06,        nan])"),
        (lambda: rl.tensor([True, False]), "tensor([ True, False])"),
        (lambda: rl.empty(0, 2, dtype=rl.int64), "tensor([], size=(0, 2), dtype=torch.int64)"),
        (lambda: rl.tensor(1.0, requires_grad=True) * 2, "tensor(2., grad_fn=<MulBackward0>)"),
        (lambda: rl.ones(2).as_subclass(Tagged), "Tagged([1., 1.])"),
        (lambda: rl.ones(1).expand(10**12), "tensor([1., 1., 1.,  ..., 1., 1., 1.])"),
    ],
)
def test_printing(make, text):
    assert repr(make()) == str(make()) == text


def test_print_options_and_the_device(gpu):
    with printoptions(precision=1, threshold=2, edgeitems=1):
        assert repr(rl.tensor([0.26, 1.0, 2.0], device=gpu)) == "tensor([0.3,  ..., 2.0], device='cuda:0')"
    assert repr(rl.tensor([0.26])) == "tensor([0.2600])"


COPIERS = [copy.deepcopy, *(lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (2, 5))]


@pytest.mark.parametrize("duplicate", COPIERS)
def test_copies_keep_sharing_classes_and_attributes(device, duplicate):
    base = rl.arange(6.0, device=device)
    tagged = base[1:].as_subclass(Tagged)
    tagged.slot, tagged.itself = [1], tagged
    originals = [base, base.view(2, 3).t(), tagged, rl.nn.Parameter(base.clone()), base[:0], base[2].expand(2)]
    copies = duplicate(originals)
    assert_close(copies, originals, allow_subclasses=False, check_stride=True)
    assert (copies[2].slot, copies[2].itself is copies[2]) == ([1], True)
    assert (copies[3].requires_grad, copies[3].is_leaf) == (True, True)
    copies[0][1] = 9
    assert (copies[1][1, 0].item(), copies[2][0].item(), base[1].item()) == (9, 9, 1)


@pytest.mark.parametrize("duplicate", COPIERS)
def test_every_dtype_and_small_value_is_copied(duplicate):
    tensors = [rl.tensor([0, 1]).to(dtype) for dtype in LEGACY_NAMES]
    assert_close(duplicate(tensors), tensors)
    values = [rl.float16, rl.device("cpu"), rl.device("cuda:0"), rl.Size([2]), rl.strided, rl.FloatTensor]
    assert duplicate(values) == values
    generator = rl.Generator().manual_seed(3)
    assert_close(rl.rand(2, generator=duplicate(generator)), rl.rand(2, generator=generator))


def test_copy_shares_memory_and_deepcopy_takes_the_gradient():
    x = rl.ones(2, requires_grad=True)
    (x * 3).sum().backward()
    assert copy.copy(x).data_ptr() == x.data_ptr()
    twin = copy.deepcopy(x)
    assert twin.grad.tolist() == [3, 3]
    assert twin.grad.data_ptr() != x.grad.data_ptr()


def test_numpy_protocols():
    x = rl.tensor([1.0, 4.0])
    assert np.shares_memory(np.asarray(x), x.numpy())
    assert not np.shares_memory(np.array(x), x.numpy())
    assert np.asarray(x, dtype=np.int8).dtype == np.int8
    assert_close(np.sqrt(x), x.sqrt())
    assert_close(np.float32(2) * x, x * 2)


@pytest.mark.parametrize("export", [lambda x: x, to_dlpack])
@pytest.mark.parametrize("dtype", LEGACY_NAMES, ids=str)
def test_dlpack_shares_memory(dtype, export):
    source = rl.zeros(3, 4, dtype=dtype)
    shared = rl.from_dlpack(export(source.t()[1:]))
    shared[0, 1] = 1
    assert (shared.dtype, shared.stride(), source[1, 1].item()) == (dtype, (1, 4), 1)
    del source
    gc.collect()
    assert shared.float().sum().item() == 1


def test_dlpack_with_numpy():
    array, x = np.zeros(2), rl.zeros(2)
    rl.from_dlpack(array)[0] = np.from_dlpack(x)[1] = 1
    rl.from_dlpack(array, copy=True)[1] = 5
    assert (array.tolist(), x.tolist()) == ([1, 0], [0, 1])


def test_the_gpu_shares_only_copies(gpu):
    x = rl.ones(2, device=gpu)
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 1]
    for error, share in (BufferError, rl.from_dlpack), (TypeError, np.asarray), (RuntimeError, rl.Tensor.share_memory_):
        with pytest.raises(error):
            share(x)


def test_buffers():
    buffer = bytearray(range(8))
    rl.frombuffer(buffer, dtype=rl.int16, count=2, offset=2).zero_()
    assert list(buffer) == [0, 1, 0, 0, 0, 0, 6, 7]
    assert rl.frombuffer(b"\0\1\0", dtype=rl.int16, offset=1).tolist() == [1]
    assert rl.asarray(buffer, dtype=rl.uint8, copy=False).data_ptr() == np.frombuffer(buffer, np.uint8).ctypes.data


def test_set_shares_memory():
    x, source = rl.zeros(1), rl.arange(6.0)
    assert x.set_(source) is x and x.data_ptr() == source.data_ptr()
    assert x.set_(source.untyped_storage(), 1, (2, 2)).tolist() == [[1, 2], [3, 4]]
    assert x.set_(source.untyped_storage(), 1, (2,), (3,)).tolist() == [1, 4]
    assert x.set_().shape == (0,)
    for arguments in (source.long(),), (source, 4, (3,)), (source.clone().requires_grad_(),):
        with pytest.raises(RuntimeError):
            x.set_(*arguments)


def test_constructors_inherit_dtype_and_device(device):
    x = rl.ones(1, dtype=rl.int16, device=device)
    made = [x.new_empty(2), x.new_zeros((2,)), x.new_ones(size=[2]), x.new_full((2,), 3), x.new_tensor([1, 2])]
    made += [x.new(2), x.new([1, 2]), x.new(rl.Size([2]))]
    assert {(y.dtype, y.device, y.shape) for y in made} == {(x.dtype, x.device, (2,))}
    assert x.new_zeros(2, dtype=rl.float32, requires_grad=True).requires_grad
    assert (x.new().shape, x.new(2, 3).nbytes, x.itemsize, 1 in x, 2 in x) == ((0,), 12, 2, True, False)


def test_tensor_types(device):
    types, prefix = (rl, "torch") if device == "cpu" else (rl.cuda, "torch.cuda")
    x = types.LongTensor([1.5, 2])
    assert (x.tolist(), x.type(), reversed(x).tolist()) == ([1, 2], f"{prefix}.LongTensor", [2, 1])
    assert [isinstance(x, kind) for kind in (types.LongTensor, types.FloatTensor)] == [True, False]
    assert isinstance(x, rl.LongTensor) == (device == "cpu")
    for kind in types.HalfTensor, f"{prefix}.HalfTensor", rl.float16:
        assert_close(x.type(kind), x.half())


def test_a_device_is_a_context(gpu):
    with rl.device(gpu):
        assert rl.ones(1).is_cuda
    assert rl.ones(1).is_cpu


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (TypeError, lambda x: f"{x:.2f}"),
        (RuntimeError, lambda x: "text" in x),
        (RuntimeError, lambda x: copy.deepcopy(x.requires_grad_() * 2)),
        (RuntimeError, lambda x: np.asarray(x.requires_grad_())),
        (BufferError, lambda x: np.from_dlpack(x.requires_grad_())),
        (RuntimeError, lambda x: [rl.from_dlpack(capsule) for capsule in [to_dlpack(x)] * 2]),
        (ValueError, lambda x: x.type("torch.NoTensor")),
        (TypeError, lambda x: rl.LongTensor(x)),
        (ValueError, lambda x: rl.frombuffer(bytes(3), dtype=rl.int16)),
        (ValueError, lambda x: rl.frombuffer(bytes(4), dtype=rl.int16, count=3)),
        (ValueError, lambda x: rl.asarray(x, dtype=rl.int8, copy=False)),
        (ValueError, lambda x: rl.manual_seed(2**64)),
    ],
)
def test_misuse(error, misuse):
    with pytest.raises(error):
        misuse(rl.ones(2))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_another_process_writes_to_shared_memory(method):
    base, private = rl.zeros(4), rl.zeros(2)
    view = base[2:]
    assert base.share_memory_() is base
    assert (view.is_shared(), private.is_shared()) == (True, False)
    for tensor in view, private:
        child = multiprocessing.get_context(method).Process(target=rl.nn.init.ones_, args=(tensor,))
        child.start()
        child.join(60)
        assert child.exitcode == 0
    assert (base.tolist(), private.tolist()) == ([0, 0, 1, 1], [0, 0])


def test_a_pipe_carries_the_segment():
    x = rl.nn.Parameter(rl.zeros(2)).share_memory_()
    sender, receiver = multiprocessing.Pipe()
    sender.send(x)
    received = receiver.recv()
    received.data.fill_(7)
    assert (type(received), received.is_shared(), x.tolist()) == (rl.nn.Parameter, True, [7, 7])


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts descriptors through /proc")
def test_segments_are_freed():
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        rl.zeros(3).share_memory_()
    assert len(os.listdir("/proc/self/fd")) <= before


def test_seeds_and_states(device):
    assert rl.manual_seed(-1) is rl.default_generator
    assert rl.initial_seed() == 2**64 - 1
    state = rl.get_rng_state()
    with rl.random.fork_rng():
        first = rl.rand(3, device=device)
    assert_close(rl.rand(3, device=device), first)
    rl.cuda.set_rng_state_all([state])
    assert_close(rl.rand(3), first.cpu())
    assert rl.seed() == rl.initial_seed()


@pytest.mark.parametrize(
    ("actual", "expected", "options", "outcome"),
    [
        ([1.0], [1.0 + 1e-6], {}, None),
        ([1.0], [1.001], {}, r"absolute difference: 0.001.* at index \(0,\)"),
        ([1.0], [1.001], {"rtol": 0.01, "atol": 0}, None),
        ([INF, 1.0], [INF, 1.0], {}, None),
        ([1.0], [INF], {}, "not close"),
        ([NAN], [NAN], {}, "not close"),
        ([NAN], [NAN], {"equal_nan": True}, None),
        ([2**60], [2**60 + 1], {}, "not close"),
        ([-1], [1], {"rtol": 0, "atol": 2}, None),
        (True, False, {}, "not close"),
        ([1], [1.0], {}, "dtypes differ"),
        ([1], [1.0], {"check_dtype": False}, None),
        ([1], [[1]], {"msg": str.upper}, "SHAPES DIFFER"),
    ],
)
def test_assert_close(device, actual, expected, options, outcome):
    pair = [{"key": [rl.tensor(values, device=device)]} for values in (actual, expected)]
    if outcome is None:
        assert assert_close(*pair, **options) is None
    else:
        with pytest.raises(AssertionError, match=outcome):
            assert_close(*pair, **options)


def test_numbers_are_close_whatever_their_width():
    assert_close(np.float32(0.5), 0.5)
    with pytest.raises(AssertionError, match="not close"):
        assert_close(np.int8(1), 2)


def test_a_size_stays_one_on_either_side_of_an_operator():
    size, ones = rl.ones(2, 3).shape, (1, 1)
    assert [each.numel() for each in (size + ones, ones + size, size * 2, 2 * size, size[1:])] == [6, 6, 36, 36, 3]
    assert ones + size == (1, 1, 2, 3)


def _sgd_step(x):
    x.grad = rl.ones(3)
    rl.optim.SGD([x], lr=1).step()


def _clip(x):
    parameter = rl.zeros(3)
    parameter.grad = x
    rl.nn.utils.clip_grad_norm_([parameter], 0.1)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x[1:].zero_(),
        lambda x: x.copy_(rl.zeros(3)),
        lambda x: x.uniform_(),
        lambda x: x.index_put_((rl.tensor([2]),), rl.tensor(0.0)),
        lambda x: x.scatter_add_(0, rl.tensor([2]), rl.ones(1)),
        lambda x: rl.neg(x, out=x),
        _sgd_step,
        _clip,
    ],
)
def test_a_write_to_read_only_memory_goes_to_a_copy(tmp_path, write):
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    x = rl.from_numpy(mapped)
    view = x[2:]
    assert np.shares_memory(x.numpy(), mapped)
    assert not x.numpy().flags.writeable
    write(x)
    assert mapped.tolist() == [1, 2, 3]
    assert view.item() == x[2].item() != 3


def test_a_gradient_that_numpy_owns_is_left_alone():
    ones = np.ones(3, np.float32)

    class Constant(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: rl.from_numpy(ones))

    x = rl.zeros(3, requires_grad=True)
    (Constant.apply(x) + Constant.apply(x)).sum().backward()
    assert x.grad.tolist() == [2, 2, 2]
    assert ones.tolist() == [1, 1, 1]
