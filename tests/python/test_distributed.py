import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import rushlight as rl
from support import ROOT, unavailable

RANKS = Path(__file__).parent / "ranks"
GPT = ROOT / "examples" / "gpt.py"
SMALL = ["--layers", 1, "--width", 16, "--context", 8, "--sample", 5, "--steps", 30, "--save-every", 10]
# The mpich wheel puts it beside Python.
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))


def run(*command, succeeds=True, timeout=180, **variables):
    """The output of a command, in an environment that leaves the threads to Rushlight and MPI off the network."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment |= {"UCX_TLS": "self,sm", **variables}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        finally:
            process.terminate()  # mpiexec passes this on to the ranks
    assert (process.returncode == 0) == succeeds, output
    return output


@pytest.fixture
def mpiexec():
    if MPIEXEC is None:
        unavailable("no mpiexec: pip install mpich")
    return lambda count, *arguments, **options: run(MPIEXEC, "-n", count, sys.executable, *arguments, **options)


def test_collectives(mpiexec, device):
    assert mpiexec(3, RANKS / "collectives.py", device).count("passed") == 3


def test_three_ranks_match_one_process_and_share_the_cores(mpiexec):
    cores = int(run(sys.executable, "-c", "import rushlight; print(rushlight.get_num_threads())"))
    output = mpiexec(3, "-m", "rushlight", RANKS / "training.py")
    assert all(f"passed with local rank {n} and {max(cores // 3, 1)} threads" in output for n in range(3))


def test_two_ranks_match_one_process_on_the_cpu_and_the_gpu(mpiexec, gpu):
    assert mpiexec(2, "-m", "rushlight", RANKS / "training.py", gpu, OMP_NUM_THREADS="3").count("3 threads") == 2


def test_ranks_on_separate_hosts(mpiexec):
    hosts = ["unshare", "--map-root-user", "--mount", "--net", RANKS / "two_hosts.sh"]
    try:
        subprocess.run([*hosts, "--probe"], capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"this needs iproute2 and the right to make network namespaces: {getattr(error, 'stderr', error)}")
    output = run(*hosts, MPIEXEC, "-n", 2, sys.executable, "-m", "rushlight", RANKS / "training.py")
    assert output.count("passed with local rank 0") == 2
    # The job broadcasts a layer of 1 MiB, and averages its gradient twice.
    assert int(re.search(r"(\d+) bytes crossed", output)[1]) > 3 * 2**20


@pytest.mark.parametrize(
    ("launcher", "before", "after", "message"),
    [
        ([], "pass", "1 / 0", "rank 1 raised ZeroDivisionError"),
        ([], "1 / 0", "pass", "rank 1 raised ZeroDivisionError"),
        ([], "pass", "sys.exit()", "rank 1 has left the job"),
        (["-m", "rushlight"], "sys.exit(3)", "pass", "rank 1 exited with status 3"),
    ],
    ids=["raises", "raises-before-joining", "leaves", "exits-before-joining"],
)
def test_a_failing_rank_ends_the_job(mpiexec, tmp_path, launcher, before, after, message):
    script = f"""
        import os, sys, rushlight.distributed as dist
        if os.environ["RANK"] == "1":
            {before}
        dist.init_process_group()
        dist.barrier()
        if dist.get_rank() == 1:
            {after}
        dist.barrier()
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    assert message in mpiexec(2, *launcher, tmp_path / "job.py", succeeds=False, timeout=30)


def test_a_killed_rank_is_named_and_the_job_resumes_exactly(mpiexec, tmp_path):
    dies_in_step_16 = f"""
        import itertools, os, runpy, signal, rushlight as rl
        step, count = rl.optim.AdamW.step, itertools.count(1)

        def fatal_step(self):
            if next(count) == 16 and os.environ["RANK"] == "1":
                os.kill(os.getpid(), signal.SIGKILL)
            step(self)

        rl.optim.AdamW.step = fatal_step
        runpy.run_path({str(GPT)!r}, run_name="__main__")
    """
    (tmp_path / "text").write_text("the quick brown fox jumps over the lazy dog\n" * 10)
    options = [*SMALL, "--text", tmp_path / "text", "--checkpoint"]
    output = mpiexec(
        2, "-c", textwrap.dedent(dies_in_step_16), *options, tmp_path / "broken", succeeds=False, timeout=30
    )
    assert re.findall(r"rank (\d) \(process \d+\) was killed", output) == ["1"]

    assert "resuming after step 10" in mpiexec(2, GPT, *options, tmp_path / "broken")
    together = mpiexec(2, GPT, *options, tmp_path / "whole")
    alone = run(sys.executable, GPT, *options, tmp_path / "alone")
    rl.testing.assert_close(*(rl.load(tmp_path / name)["model"] for name in ("broken", "whole")), atol=0, rtol=0)
    ([ours], [theirs]) = (re.findall(r"validation loss (\S+)", output) for output in (together, alone))
    assert float(ours) == pytest.approx(float(theirs), abs=2e-4)


def test_it_never_trains_alone_in_silence(mpiexec, tmp_path):
    script = "import rushlight.distributed as dist; dist.init_process_group('gloo')"
    output = run(sys.executable, "-c", script, succeeds=False, WORLD_SIZE="4", RANK="0")
    assert "WORLD_SIZE=4 was asked for" in output
    assert "mpiexec -n 4 python -c" in output

    spawns = """
        import torch

        def train(rank):
            torch.distributed.init_process_group("gloo", rank=rank, world_size=2)

        if __name__ == "__main__":
            torch.multiprocessing.spawn(train)
    """
    (path := tmp_path / "job.py").write_text(textwrap.dedent(spawns))
    output = run(sys.executable, "-m", "rushlight", path, succeeds=False)
    assert f"mpiexec -n 2 python -m rushlight {path}" in output


def test_without_mpi_it_says_what_to_install():
    script = "import sys, rushlight; sys.modules['mpi4py'] = None; rushlight.distributed.init_process_group()"
    assert "pip install mpi4py" in run(sys.executable, "-c", script, succeeds=False)
