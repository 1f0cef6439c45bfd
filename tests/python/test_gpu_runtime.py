"""Batching, memory, fusion, settings and failures. A setting is read when the GPU opens, so it needs a new process."""

import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F
from support import run_python


def in_new_process(function, *arguments, **settings):
    """What a function of this file prints."""
    code = f"import {Path(__file__).stem} as tests; tests.{function.__name__}(*{arguments!r})"
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {f"RUSHLIGHT_{name}": value for name, value in settings.items()} | {"PYTHONPATH": path}
    return run_python("-c", code, env=environment).stdout


def trainer(device):
    rl.manual_seed(0)
    model = nn.Sequential(nn.Embedding(50, 32), nn.LayerNorm(32), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 50))
    optimizer = rl.optim.AdamW(model.to(device).parameters())

    def step(length, rate=1e-3):
        ids = rl.arange(length, device=device) % 50
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids), ids)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.item()

    return step


def counted(action):
    before = rl.gpu.stats()
    action()
    return {name: count - before[name] for name, count in rl.gpu.stats().items()}


def test_training_follows_the_cpu(gpu):
    on_gpu, on_cpu = trainer(gpu), trainer("cpu")
    np.testing.assert_allclose([on_gpu(64) for _ in range(10)], [on_cpu(64) for _ in range(10)], rtol=1e-5)


def test_a_warm_step_asks_little_of_the_device(gpu):
    step = trainer(gpu)
    for _ in range(3):
        step(64)
    used = counted(lambda: step(64, rate=0.02))
    assert 0 < used.pop("dispatches") <= 40
    assert used == {"submissions": 1, "readbacks": 1, "buffers_created": 0, "pipelines_compiled": 0}
    assert counted(lambda: step(68))["pipelines_compiled"] == 0


def test_memory_stays_flat_while_shapes_change(gpu):
    layer, lengths = nn.Linear(4, 4, device=gpu), random.Random(0)
    optimizer = rl.optim.SGD(layer.parameters(), lr=1e-4)

    def after_steps(count):
        for _ in range(count):
            optimizer.zero_grad()
            layer(rl.ones(lengths.randint(1, 250), 4, device=gpu)).square().mean().backward()
            optimizer.step()
        return rl.gpu.memory_allocated(), rl.gpu.memory_reserved()

    rl.gpu.empty_cache()
    assert after_steps(500) == after_steps(1500)


def test_empty_cache_returns_idle_memory(gpu):
    held = rl.gpu.memory_allocated()
    x = rl.ones(1 << 18, device=gpu)
    assert rl.gpu.memory_allocated() == held + (1 << 20)
    del x
    assert rl.gpu.memory_reserved() >= rl.gpu.memory_allocated() + (1 << 20)
    rl.gpu.empty_cache()
    assert rl.gpu.memory_reserved() == rl.gpu.memory_allocated()


def run_out_of_memory():
    step, hoard = trainer("gpu"), []
    first = step(64)
    with pytest.raises(rl.OutOfMemoryError, match="in use"):
        for _ in range(9):
            hoard.append(rl.ones(1 << 18, device="gpu"))
    hoard.clear()
    assert rl.ones(5 << 18, device="gpu").sum() == 5 << 18
    assert step(64) < first


def test_training_goes_on_after_memory_runs_out(gpu):
    in_new_process(run_out_of_memory, GPU_MEMORY="8")
    with pytest.raises(rl.OutOfMemoryError):
        rl.empty(1 << 45, device=gpu)


def test_an_upload_does_not_overtake_recorded_work(gpu):
    for size in 3, 100_001, 5_000_001:
        sums = [rl.from_numpy(np.full(size, value, np.int32)).to(gpu)[-2:].sum() for value in range(3)]
        assert [total.item() for total in sums] == [0, 2, 4]


def test_transfers_of_odd_sizes_and_offsets(gpu):
    for size in 1, 7, 70_001, (16 << 20) + 3:
        values = (np.arange(size) % 251).astype(np.uint8)
        np.testing.assert_array_equal(rl.from_numpy(values).to(gpu)[size % 2 :].cpu().numpy(), values[size % 2 :])


def test_a_bad_index_raises_once_at_the_next_read(gpu):
    x = rl.zeros(4, device=gpu)
    x.index_add_(0, rl.tensor([1, 2**32 + 2], device=gpu), rl.ones(2, device=gpu))
    with pytest.raises(IndexError, match=f"index {2**32 + 2} .* size 4"):
        rl.gpu.synchronize()
    assert x.tolist() == [0, 1, 0, 0]


def test_scatter_add_repeats_bit_for_bit(gpu):
    index, source = rl.randint(3, (3000,), device=gpu), rl.randn(3000, 2, device=gpu)
    first, second = (rl.zeros(3, 2, device=gpu).index_add_(0, index, source) for _ in range(2))
    assert first.tolist() == second.tolist()


def use_tensors_larger_than_a_binding():
    rows = (160 << 20) // 8 // 1024
    column = rl.arange(rows, device="gpu")[:, None]
    x = column.expand(rows, 1024).contiguous()
    assert x[rl.tensor([0, rows - 1], device="gpu"), 5].tolist() == [0, rows - 1]
    # These five operands need more bindings than the baseline has, so the work is cut in pieces.
    x[:, 0] = rl.addcmul(x[:, 1], x[:, 2], x[:, 3])
    x[:, 4].addcmul_(x[:, 0], x[:, 5]).add_(x[:, 6])
    assert x[:, 4].tolist() == [2 * n + (n + n * n) * n for n in range(rows)]
    with pytest.raises(TypeError, match="no float64"):
        rl.ones(1, dtype=rl.float64, device="gpu")
    np.testing.assert_allclose(trainer("gpu")(64), trainer("cpu")(64), rtol=1e-5)


def test_the_baseline_limits(gpu):
    in_new_process(use_tensors_larger_than_a_binding, GPU_BASELINE="1")


STEPS = [
    lambda a, b: a * b + 0.1,
    lambda a, b: (a - b).tanh(),
    lambda a, b: rl.where(a > b, a, b * 0.3),
    lambda a, b: a.half().mul(3).float(),
    lambda a, b: (a * 5).long().remainder(3).float(),
    lambda a, b: a + b[0],
    lambda a, b: a.t() * b,
    lambda a, b: a.add_(b),
    lambda a, b: a.copy_(b * 0.7),
    lambda a, b: a.fill_(0.25),
    lambda a, b: a.t().mul_(0.9),
    lambda a, b: a - b.mean(),
]


def print_random_programs(count):
    for seed in range(count):
        choices = random.Random(seed)
        rl.manual_seed(seed)
        live = [rl.randn(36, 36).to("gpu") for _ in range(3)]
        for _ in range(12):
            first, second = choices.sample(range(3), 2)
            result = choices.choice(STEPS)(live[first], live[second])
            live[first if result.data_ptr() == live[first].data_ptr() else choices.randrange(3)] = result
        print([x.cpu().numpy().tobytes().hex() for x in live])
    print(rl.gpu.stats()["dispatches"])


def test_fusion_changes_no_result(gpu):
    fused, unfused = (in_new_process(print_random_programs, 12, GPU_FUSION=switch).splitlines() for switch in "10")
    assert int(fused.pop()) < 0.6 * int(unfused.pop())
    assert [seed for seed, (a, b) in enumerate(zip(fused, unfused, strict=True)) if a != b] == []


def print_refusal():
    try:
        rl.ones(1, device="gpu")
        print("opened")
    except (RuntimeError, ValueError) as error:
        print(error)


def test_settings_are_honoured_or_refused(gpu):
    assert "opened" in in_new_process(print_refusal, GPU=rl.gpu.get_device_name()[:5].upper())
    assert "part of a name" in in_new_process(print_refusal, GPU="99")
    assert "whole number of MiB" in in_new_process(print_refusal, GPU_MEMORY="1GB")


def fork_before_and_after_opening():
    def in_child():
        if os.fork() == 0:
            print_refusal()
            sys.stdout.flush()
            os._exit(0)
        os.wait()

    rl.gpu.is_available()
    in_child()
    rl.ones(1, device="gpu")
    in_child()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_only_a_child_forked_after_opening_is_refused(gpu):
    before, after = in_new_process(fork_before_and_after_opening).splitlines()
    assert before == "opened"
    assert "spawn" in after
