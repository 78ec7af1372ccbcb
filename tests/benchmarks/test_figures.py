import ast
import json
from pathlib import Path

import pytest

import ssol
from benchmarks import figures

PAGE = "Before\n<!-- generated: a -->\nold\n<!-- end -->\n<!-- generated: b -->\nother\n<!-- end -->\nAfter\n"


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "MEASURED", tmp_path)
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def test_a_text_replaces_its_own_block_and_nothing_else(page):
    figures.fill_blocks(page, {"a": r"\1"})
    assert page.read_text() == PAGE.replace("old", r"\1")
    with pytest.raises(LookupError, match="no block for c"):
        figures.fill_blocks(page, {"c": ""})


def test_a_table_is_printed_and_stored_only_if_it_is_kept(page, capsys):
    figures.publish("a", ["x"], [(1,)], keep=False)
    assert not (page.parent / "a.json").exists() and "| 1 |" in capsys.readouterr().out
    figures.publish("a", ["x"], iter([(1,)]))
    stored = json.loads((page.parent / "a.json").read_text())
    assert (stored["rows"], stored["version"]) == ([["1"]], ssol.__version__)


def test_each_stored_table_has_one_benchmark_that_writes_it():
    written = [
        call.args[0].value
        for file in Path(figures.__file__).parent.glob("*.py")
        for call in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "publish"
    ]
    assert written and sorted(written) == sorted(path.stem for path in figures.MEASURED.glob("*.json"))
