"""What tests of every kind share: processes of their own, and things that a machine may lack."""

import os
import subprocess
import sys

import pytest


def unavailable(reason):
    """Leave a test out for want of something, except in CI, which must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_python(*arguments, status=0, timeout=300, **options):
    """The finished process, once it has ended with this status."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done
