import runpy

from support import ROOT

TOOL = runpy.run_path(str(ROOT / "tools/compatibility.py"))


def test_the_generated_tables_are_current():
    assert TOOL["PAGE"].read_text(encoding="utf-8") == TOOL["page"](), "run tools/compatibility.py"


def test_each_kind_of_difference_is_noticed():
    found = TOOL["differences"](lambda a, b=2, d=0: None, lambda a=0, b=1, c=0: None)
    assert found == ["lacks `c`", "adds `d`", "`a` is required, not `0`", "`b` is `2`, not `1`"]
