"""What tests of every kind share: paths, processes, threads, and things that a machine may lack."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight as rl

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    """Leave a test out for want of something, except in CI, which must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_python(*arguments, status=0, timeout=300, **options):
    """The finished process, once it has ended with this status."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == status, done.stdout[-4000:] + done.stderr
    return done


@contextlib.contextmanager
def threads(count):
    before = rl.get_num_threads()
    rl.set_num_threads(count)
    try:
        yield
    finally:
        rl.set_num_threads(before)
