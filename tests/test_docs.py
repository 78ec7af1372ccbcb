"""The examples in README.md and docs/ run.

Each page's `python` blocks, and the `ssol` lines of its `sh` blocks, run in order in a folder of their own that holds
the sample tables, with the training cut to a few steps. Commands that serve, schedule or need MLflow are only parsed,
as are the blocks below a line `<!-- not run -->`.
"""

import re
import shlex
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from docs.sample_tables import write_sample_tables, write_worked_examples
from ssol.cli.flags import build_parser
from ssol.cli.main import main
from ssol.config import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN = {"inspect", "fit", "forecast", "paths", "ask", "order", "impute", "backtest", "anomalies"}


@dataclass
class Example:
    line: int
    code: str | list[str]
    runs: bool


def examples_in(text):
    tokens = MarkdownIt().parse(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type != "fence":
            continue
        runs = before is None or "<!-- not run -->" not in before.content
        if token.info == "python":
            yield Example(token.map[0] + 1, token.content, runs)
        elif token.info in ("sh", "bash", "shell", "console"):
            for line in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?ssol (.*)", token.content.replace("\\\n", " "), re.M):
                words = list(
                    takewhile(lambda word: word not in ("|", ">", "&", "&&"), shlex.split(line, comments=True))
                )
                yield Example(token.map[0] + 1, words, runs and words[0] in RUN and "models:/" not in line)


def run_examples(text, name):
    namespace = {"__name__": "__main__"}
    for example in examples_in(text):
        if isinstance(example.code, str):
            compiled = compile("\n" * example.line + example.code, name, "exec")
            if example.runs:
                exec(compiled, namespace)
            continue
        try:
            status = main(example.code) if example.runs else build_parser().parse_args(example.code) and 0
        except SystemExit as stop:
            status = stop.code
        assert status == 0, f"{name}:{example.line}: ssol {shlex.join(example.code)}"


@pytest.fixture
def quick_folder(tmp_path, monkeypatch):
    write_sample_tables(tmp_path)
    monkeypatch.chdir(tmp_path)
    scaled, sections = Settings.scaled, ("location", "spread", "denoiser", "operator")
    few = {name: {"steps": 3} for name in sections} | {"operator": {"steps": 3, "pairs": 16}}
    few["trees"] = {"count": 3, "origins": 128}
    monkeypatch.setattr(Settings, "scaled", lambda settings, effort: scaled(settings, effort).changed(few))
    monkeypatch.setattr("ssol.training.trainer.Trainer.held_out_windows", 8)
    monkeypatch.setattr("ssol.methods.marginals._VALIDATION_ROWS", 64)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, quick_folder):
    if page.name in ("examples.md", "tables.md"):
        write_worked_examples(Path.cwd())
    run_examples(page.read_text(encoding="utf-8"), str(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_pictures_lead_somewhere(page):
    spans = [child for token in MarkdownIt().parse(page.read_text(encoding="utf-8")) for child in token.children or ()]
    targets = [span.attrGet("href") or span.attrGet("src") for span in spans if span.type in ("link_open", "image")]
    assert not [target for target in targets if ":" not in target and not (page.parent / target.split("#")[0]).exists()]


@pytest.mark.parametrize(
    "block",
    [
        "```python\nimport ssol\nssol.read('absent.csv')\n```",
        "```sh\nmake demo\nssol inspect \\\n  absent.csv  # a remark\n```",
        "<!-- not run -->\n```sh\nssol forecast my.csv --no-such-flag\n```",
    ],
)
def test_a_broken_example_is_noticed(block, quick_folder):
    with pytest.raises((AssertionError, ValueError)):
        run_examples(block, "page")


def test_every_flag_of_the_everyday_commands_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = next(action.choices for action in build_parser()._actions if action.choices)
    flags = {flag for name in RUN for flag in re.findall(r"--[a-z-]+", commands[name].format_help())}
    assert sorted(flags - set(re.findall(r"--[a-z-]+", text))) == []
