import pytest

import rushlight as rl
from support import run_python


def test_cuda_is_gpu():
    import rushlight.cuda.amp
    from rushlight.cuda.amp import GradScaler

    assert (rushlight.cuda, GradScaler) == (rl.gpu, rl.gpu.amp.GradScaler)
    assert rl.accelerator.device_count() == rl.gpu.is_available() == (rl.accelerator.current_accelerator() is not None)


def test_memory_figures_and_counters(gpu):
    rl.gpu.synchronize()
    rl.gpu.reset_peak_memory_stats()
    allocated, before = rl.gpu.memory_allocated(), rl.gpu.stats()
    x = rl.ones(2**18, device=gpu)
    assert x.sum().item() == 2**18
    assert rl.gpu.memory_reserved() >= rl.gpu.memory_allocated() >= allocated + x.nbytes
    del x
    assert rl.gpu.max_memory_allocated() >= rl.gpu.memory_allocated() + 2**20
    reserved = rl.gpu.memory_reserved()
    rl.gpu.empty_cache()
    assert rl.gpu.memory_reserved() < reserved
    assert all(rl.gpu.stats()[key] > before[key] for key in ("dispatches", "submissions", "readbacks"))


def test_one_device_and_its_events(gpu):
    assert (rl.gpu.current_device(), rl.gpu.get_device_name("cuda:0")) == (0, rl.gpu.adapters()[0].name)
    start, end = rl.gpu.Event(enable_timing=True), rl.gpu.Event(enable_timing=True)
    with pytest.raises(ValueError, match="record"):
        start.elapsed_time(end)
    start.record()
    end.record()
    assert start.elapsed_time(end) >= 0
    for error, device in (RuntimeError, 1), (ValueError, "cpu"):
        with pytest.raises(error):
            rl.gpu.set_device(device)


def test_doctor_tests_the_cpu_and_every_adapter():
    done = run_python("-m", "rushlight", "doctor")
    adapters = rl.gpu.adapters()
    assert done.stdout.count("self-test passed") == 1 + len(adapters), done.stdout + done.stderr
    assert ("No graphics card" in done.stdout) == all(adapter.software for adapter in adapters)


@pytest.mark.parametrize(
    "decorate",
    [
        rl.compile,
        rl.compile(mode="max-autotune"),
        rl.jit.script,
        rl.jit.ignore(drop=True),
        rl.fx.wrap,
        rl._dynamo.disable,
    ],
)
def test_compilers_hand_back_what_they_are_given(decorate):
    model = rl.nn.ReLU()
    assert decorate(model) is model
