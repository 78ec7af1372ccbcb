import ast
import re
from pathlib import Path

import pytest

import ssol
from benchmarks import figures

PAGE = "Before\n<!-- generated: a -->\nold\n<!-- end -->\n<!-- generated: b -->\nother\n<!-- end -->\nAfter\n"


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "DOCS", tmp_path)
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def test_a_table_replaces_its_own_block_and_nothing_else(page):
    figures.publish("page.md", "a", ["x", "y"], [(1, r"\1")])
    table = "| x | y |\n| --- | --- |\n| 1 | \\1 |\n"
    measured = rf"\nMeasured on .+, with ssol {re.escape(ssol.__version__)}\.\n"
    assert re.sub(measured, "", page.read_text()) == PAGE.replace("old\n", table)


def test_a_table_that_is_not_kept_is_only_printed(page, capsys):
    figures.publish("page.md", "a", ["x"], [(1,)], keep=False)
    assert page.read_text() == PAGE and "| 1 |" in capsys.readouterr().out


def test_a_table_with_no_block_is_an_error(page):
    with pytest.raises(LookupError, match="no block for c"):
        figures.publish("page.md", "c", ["x"], [])


def test_each_block_of_the_manual_has_one_benchmark_that_writes_it():
    written = [
        (call.args[0].value, call.args[1].value)
        for file in Path(figures.__file__).parent.glob("*.py")
        for call in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "publish"
    ]
    blocks = [
        (page.name, name)
        for page in figures.DOCS.glob("*.md")
        if page.name != "benchmarks.md"  # the peers' own
        for name in re.findall(r"<!-- generated: (\S+) -->", page.read_text("utf-8"))
    ]
    assert blocks and sorted(written) == sorted(blocks)
