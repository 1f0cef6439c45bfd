import math
import re
import runpy
import sys

import pytest

import rushlight as rl
from support import ROOT

SCRIPT = str(ROOT / "examples" / "gpt.py")
SMALL = ["--layers", "1", "--width", "32", "--context", "16", "--sample", "20", "--lr", "0.01"]
TEXT = "the quick brown fox\njumps over the naïve dog\n" * 20


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(content, *options):
        if content is not None:
            (tmp_path / "text.txt").write_bytes(content)
            options = ("--text", str(tmp_path / "text.txt"), *options)
        monkeypatch.setattr(sys, "argv", [SCRIPT, *SMALL, *options])
        runpy.run_path(SCRIPT, run_name="__main__")
        return capsys.readouterr().out

    return run


def validation_loss(output):
    return float(re.fullmatch(r"validation loss (\d+\.\d+)", output.splitlines()[-1])[1])


def test_it_learns(run):
    assert validation_loss(run(TEXT.encode(), "--steps", "80")) < 0.5


def test_it_needs_no_file(run):
    assert validation_loss(run(None, "--steps", "20", "--batch", "32")) < 4


def test_the_seed_alone_decides_the_result(run):
    clean = run(TEXT.encode(), "--steps", "3")
    assert run(TEXT.replace("\n", "\r\n").encode("utf-8-sig"), "--steps", "3") == clean
    assert run(TEXT.encode(), "--steps", "3", "--seed", "1") != clean


def test_the_gpu_follows_the_cpu(run, gpu):
    outputs = [run(TEXT.encode(), "--steps", "20", "--log-every", "1", "--device", device) for device in ("cpu", gpu)]
    on_cpu, on_gpu = ([float(loss) for loss in re.findall(r"loss (\d+\.\d+)", output)] for output in outputs)
    assert len(on_cpu) == 21
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


@pytest.mark.parametrize("length", [17, 33, 40, 300])
def test_validation_covers_every_character(length):
    def bigrams(inputs, targets):
        return (inputs * targets).float().mean()

    class Settings:
        context, batch = 16, 3

    ids = rl.arange(length)
    expected = sum(i * (i + 1) for i in range(length - 1)) / (length - 1)
    assert math.isclose(runpy.run_path(SCRIPT)["evaluate"](bigrams, ids, Settings), expected, rel_tol=1e-5)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, ["--text", "no-such-file.txt"], "No such file"),
        (None, ["--text", "."], "cannot read"),
        (b"", [], "is empty"),
        (b"x" * 169, [], "too short"),
        (TEXT.encode("latin-1"), [], "not UTF-8"),
        (TEXT.encode("utf-16"), [], "not UTF-8"),
    ],
    ids=["missing", "folder", "empty", "short", "latin-1", "utf-16"],
)
def test_a_bad_file_gets_one_line(run, content, options, cause):
    with pytest.raises(SystemExit, match=f"^[^\n]*{cause}[^\n]*$"):
        run(content, *options)


def test_the_shortest_text_that_is_allowed_works(run):
    assert validation_loss(run(TEXT[:170].encode(), "--steps", "1")) > 0


def test_a_checkpoint_that_will_not_do_gets_one_line_and_is_kept(run, tmp_path):
    options = ("--steps", "2", "--checkpoint", str(path := tmp_path / "run.pt"))
    first = run(TEXT.encode(), *options)
    assert validation_loss(run(TEXT.encode(), *options)) == validation_loss(first)
    for content, text in (path.read_bytes(), TEXT[1:]), (path.read_bytes()[:-30], TEXT), (b"notes", TEXT):
        path.write_bytes(content)
        with pytest.raises(SystemExit, match=r"^cannot resume[^\n]*$"):
            run(text.encode(), *options)
        assert path.read_bytes() == content
    with pytest.raises(SystemExit, match="cannot save"):
        run(TEXT.encode(), "--checkpoint", str(tmp_path / "nowhere" / "run.pt"))
