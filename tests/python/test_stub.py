import ast
import runpy
from pathlib import Path

import pytest

import rushlight as rl
from support import ROOT, run_python

TOOL = runpy.run_path(str(ROOT / "tools" / "generate_stub.py"))


def test_the_stub_is_current():
    assert TOOL["STUB"].read_text() == TOOL["generate"](), "run `python tools/generate_stub.py`"


def test_the_stub_has_every_public_member_of_each_class():
    for node in ast.parse(TOOL["generate"]()).body:
        if isinstance(node, ast.ClassDef):
            declared = {member.target.id for member in node.body if isinstance(member, ast.AnnAssign)}
            declared |= {member.name for member in node.body if isinstance(member, ast.FunctionDef)}
            actual = set(vars(getattr(rl._core, node.name)))
            assert not [name for name in actual ^ declared if not name.startswith("_")], node.name


# A one-file stub can only describe these two modules as classes, so `stubtest` is shown them as classes.
STUBTEST = """
from mypy import stubtest
from rushlight import _core

for name in "kernels", "runtime":
    members = {key: staticmethod(value) for key, value in vars(getattr(_core, name)).items() if key[0] != "_"}
    setattr(_core, name, type(name, (), members))
raise SystemExit(stubtest.main())
"""


def test_stubtest_agrees(tmp_path):
    root = Path(rl.__file__).parents[1]
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nmypy_path = {root}\nfollow_imports = skip\n")
    run_python("-c", STUBTEST, "rushlight._core", "--concise", "--mypy-config-file", "mypy.ini", cwd=tmp_path)


@pytest.mark.parametrize("home", [rl, rl.linalg, rl.special, rl.autograd, rl.autograd.functional, rl.Tensor])
def test_every_public_name_has_a_docstring(home):
    names = getattr(home, "__all__", None) or [*dir(home), *(rl._LAZY if home is rl else ())]
    public = {name: getattr(home, name) for name in names if not name.startswith("_")}
    assert len(public) > 5
    assert [name for name, value in public.items() if value is not None and not value.__doc__] == []
