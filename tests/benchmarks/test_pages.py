import json
import shutil

import pytest

import ssol
from benchmarks import pages
from benchmarks.peers.environment import ROOT


def test_the_manual_shows_the_stored_results(tmp_path):
    (tmp_path / "docs").mkdir()
    names = ["README.md", *(page.relative_to(ROOT) for page in ROOT.glob("docs/*.md"))]
    for name in names:
        shutil.copy(ROOT / name, tmp_path / name)
    pages.write_manual(tmp_path)
    stale = [name for name in names if (tmp_path / name).read_bytes() != (ROOT / name).read_bytes()]
    assert not stale, "run python -m benchmarks.pages"
    assert "| Chronos-2 | 1.000 | 1.000 |" in (ROOT / "README.md").read_text("utf-8")


def test_a_page_names_its_machines_once_and_marks_an_earlier_release(tmp_path):
    tables = ("a", "X(R) @ 2GHz, 2 cores", "0.1.0"), ("b", "X, 2 cores", ssol.__version__), ("c", "Y", "")
    for name, machine, version in tables:
        table = {"header": ["h"], "rows": [[name]], "headline": {"ratio": "7"} if name == "b" else {}}
        (tmp_path / f"{name}.json").write_text(json.dumps(table | {"hardware": machine, "version": version}))
    page, blocks = tmp_path / "page.md", dict(pages.stored_tables(tmp_path))
    page.write_text("".join(f"<!-- generated: {name} -->\n<!-- end -->\n" for name in ("machines", "a", "b", "speed")))
    texts = pages.texts_for(page, blocks)
    assert texts["machines"] == "Measured on X with 2 cores." and texts["speed"].endswith("| ratio | 7 |")
    assert texts["a"].endswith("release 0.1.0.") and texts["b"].endswith("| b |")
    del blocks["a"]
    with pytest.raises(LookupError, match="the block a of"):
        pages.texts_for(page, blocks)
