"""Scripts written for PyTorch run unedited under the launcher, and learn. Each ends by printing a score out of 1."""

from pathlib import Path

import pytest

from support import run_python

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_script_learns(script, tmp_path):
    run = run_python("-m", "rushlight", script, cwd=tmp_path, timeout=600)
    label, score = run.stdout.splitlines()[-1].split()
    assert label == "score"
    assert float(score) > 0.8, run.stdout
