"""Signals, threads, forks and exits. Each program has a process of its own, since a failure is a crash or a hang."""

import os
import signal
import sys
import textwrap

import pytest

from support import run_python

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PRELUDE = """
import faulthandler, os, signal, sys, threading, time
import rushlight as rl

faulthandler.enable()
device = sys.argv[1]

def trainer(width, rows):
    model = rl.nn.Sequential(rl.nn.Linear(width, width), rl.nn.Tanh(), rl.nn.Linear(width, 2)).to(device)
    optimizer, x = rl.optim.AdamW(model.parameters()), rl.randn(rows, width).to(device)

    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return step
"""


def run(program, device="cpu", status=0):
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    done = run_python("-c", PRELUDE + textwrap.dedent(program), device, status=status, env=environment)
    assert "panicked" not in done.stderr, done.stderr
    return done.stdout


@posix
def test_ctrl_c_stops_a_training_loop_within_a_step(device):
    program = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        step, steps, sent_at = trainer(128, 256), 0, None

        def press():
            global sent_at
            os.kill(os.getpid(), signal.SIGINT)
            sent_at = steps

        presser = threading.Timer(0.05, press)
        try:
            while True:
                step()
                steps += 1
                if steps == 2:
                    presser.start()
        except KeyboardInterrupt:
            presser.join()
            print(steps - sent_at, step().isfinite().item())
            raise
    """
    assert run(program, device, status=-signal.SIGINT) in ("0 True\n", "1 True\n")


def test_threads_that_share_tensors(device):
    program = """
        import gc, random
        sys.setswitchinterval(1e-5)
        SIZE, ROUNDS = (192, 400) if device == "cpu" else (32, 60)
        fresh = lambda rows=SIZE: rl.randn(rows, SIZE, device=device)
        w, x = rl.nn.Parameter(fresh()), fresh()
        index = rl.zeros(SIZE * SIZE, dtype=rl.int64, device=device)
        optimizer, graphs = rl.optim.AdamW([w]), [w.sum()]

        def hooked():
            with w.register_hook(lambda grad: grad + 0 * len(w)), w.register_post_accumulate_grad_hook(drop_grad):
                (w * x).sum().backward()

        def drop_grad(leaf):
            leaf.grad = None

        actions = [
            lambda: (x @ w).softmax(1).square().sum().backward(),
            lambda: rl.nn.functional.layer_norm(w, (SIZE,)).sum().backward(create_graph=True),
            lambda: graphs.__setitem__(0, (w * x).tanh_()),
            lambda: graphs[0][1:].mul_(2).sum().backward(retain_graph=True),
            lambda: graphs[0].sum().backward(),
            lambda: graphs[0].retain_grad(),
            lambda: x.normal_(),
            lambda: x.masked_fill_(x > 1, float("nan")),
            lambda: (x.sort(), x.topk(3), x.flatten().median(), x[x > 0], x.nonzero()),
            lambda: index.random_(2 * SIZE).clamp_(max=SIZE - 1),
            lambda: (x[0][index], fresh()[0].index_add_(0, index, x.flatten())),
            lambda: rl.nn.functional.cross_entropy(w, index[:SIZE]).backward(),
            lambda: x.set_(fresh(random.choice([1, SIZE, SIZE]))),
            lambda: x.resize_(random.choice([SIZE, 2 * SIZE]), SIZE),
            lambda: device == "cpu" and x.share_memory_(),
            lambda: setattr(w, "data", fresh(random.choice([2, SIZE, SIZE, SIZE]))),
            lambda: setattr(w, "grad", random.choice([None, fresh()])),
            lambda: w.grad is None or repr(w.grad),
            lambda: rl.nn.utils.clip_grad_norm_([w], 1.0),
            optimizer.step,
            hooked,
            lambda: gc.collect(0),
        ]
        succeeded, faults = set(), []

        def work(seed):
            for action in random.Random(seed).choices(actions, k=ROUNDS):
                try:
                    action()
                    succeeded.add(action)
                except (RuntimeError, IndexError, ValueError) as error:
                    # Shapes and versions change under a thread's feet, which it may be told.
                    assert "internal error" not in str(error), error

        threading.excepthook = lambda failure: faults.append(failure.exc_value)
        threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert not faults and len(succeeded) > len(actions) / 2, (faults, len(succeeded))

        total = rl.zeros(SIZE, SIZE, device=device, requires_grad=True)
        add = lambda: [(total.sum().backward(), total.grad) for _ in range(25)]
        threads = [threading.Thread(target=add) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        print(total.grad.min().item(), total.grad.max().item())
    """
    assert run(program, device) == "100.0 100.0\n"


@posix
def test_a_fork_after_training_and_during_it(device):
    program = """
        step = trainer(128, 256)
        step().item()

        def fork():
            global device
            if (child := os.fork()) == 0:
                signal.alarm(60)
                if device == "gpu":
                    try:
                        step().item()
                        os._exit(3)
                    except RuntimeError as error:
                        assert "fork" in str(error), error
                device = "cpu"
                sys.exit(0 if trainer(128, 256)().isfinite() else 4)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        statuses, stop = [fork()], threading.Event()
        other = trainer(128, 256)

        def keep_training():
            while not stop.is_set():
                other().item()

        (thread := threading.Thread(target=keep_training, daemon=True)).start()
        statuses += [fork() for _ in range(5)]
        stop.set()
        thread.join()
        print(set(statuses), step().isfinite().item())
    """
    assert run(program, device) == "{0} True\n"


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_exit_with_work_in_flight(device, in_a_thread):
    program = f"""
        step, started = trainer(128, 256), threading.Event()

        def train(count):
            for _ in range(count):
                loss = step()
                started.set()
                w = rl.ones(256, 256, device=device, requires_grad=True)
                w.register_hook(lambda grad: grad * 2)
                w.square().sum().backward()

        threading.Thread(target=train, args=(10**9,), daemon=True).start() if {in_a_thread} else train(20)
        started.wait()
        time.sleep(0.05 * {in_a_thread})
        sys.exit(7)
    """
    run(program, device, status=7)


@pytest.mark.skipif(sys.platform != "linux", reason="delays the exit through the C library")
def test_a_hook_that_comes_due_after_python_has_shut_down():
    program = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(700_000), None)
        w, started = rl.ones(300, 300, requires_grad=True), threading.Event()
        w.register_hook(print)
        y = w
        for _ in range(150):
            y = (y @ w) * 0
        threading.Thread(target=lambda: (started.set(), y.sum().backward()), daemon=True).start()
        started.wait()
        time.sleep(0.02)
    """
    run(program)


def test_sharing_memory_takes_none_from_a_thread_that_is_using_it():
    program = """
        for _ in range(3):
            x, started, peaks = rl.ones(1 << 16), threading.Event(), []
            rows = x.expand(8192, -1)
            (reader := threading.Thread(target=lambda: (started.set(), peaks.append(rows.amax(1))))).start()
            started.wait()
            time.sleep(0.001)
            bystanders = [x.share_memory_().new_full(x.shape, 3) for _ in range(4)]
            reader.join()
            assert (peaks[0] == 1).all()
    """
    run(program)


@posix
def test_memory_is_flat_over_100_000_steps():
    program = """
        import resource
        step = trainer(4, 4)
        for count in 2_000, 100_000:
            for _ in range(count):
                step().item()
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    """
    warm, last = map(int, run(program).split())
    # The smallest allocation, lost at each step, would come to 3 MB.
    assert last - warm < 2**20


def test_a_very_deep_graph_is_differentiated_and_freed_on_a_small_stack():
    program = """
        def deep():
            x = rl.ones(1, requires_grad=True)
            for differentiates in True, False:
                y = x
                for _ in range(50_000):
                    y = (y + x).view(1).relu_()
                if differentiates:
                    y.backward()
                del y
            print(x.grad.item())

        threading.stack_size(1 << 19)
        threading.Thread(target=deep).start()
    """
    assert run(program) == "50001.0\n"


def test_deep_graphs_go_backward_and_are_dropped():
    program = """
        def chain(y, step, depth):
            for _ in range(depth):
                y = step(y)
            return y

        class Same(rl.autograd.Function):
            forward = staticmethod(lambda ctx, x: x + 0)
            backward = staticmethod(lambda ctx, grad: grad)

        one = rl.ones(1, requires_grad=True)
        steps = [(lambda y: y + 1, 10**6), (lambda y: y * one, 10**5), (lambda y: y[:].add_(1), 10**5)]
        for step, depth in *steps, (Same.apply, 30_000):
            x = rl.ones(1, requires_grad=True)
            chain(x + 0, step, depth)  # dropped with all that it saved
            chain(x + 0, step, depth).backward()
            print(x.grad.item(), flush=True)
    """
    assert run(program) == "1.0\n" * 4
