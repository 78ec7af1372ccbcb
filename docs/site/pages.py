"""MkDocs hooks: the pages that are made when the site is built."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

from ssol.cli.flags import build_parser

_ROOT = Path(__file__).parents[2]


def _flags() -> str:
    commands: Any = next(action.choices for action in build_parser()._actions if action.choices)
    sections = (f"## ssol {name}\n\n```text\n{command.format_help()}```\n" for name, command in commands.items())
    return "\n".join(("# Every flag\n", *sections))


def on_files(files: Files, config: Any) -> Files:
    home = (_ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
    home = re.sub(r"\]\((?=[A-Z]+\.)", "](../", home)
    files.append(File.generated(config, "index.md", content=home))
    files.append(File.generated(config, "flags.md", content=_flags()))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """The site holds no other part of the repository, so a link to one becomes its path."""
    return re.sub(r"\[([^]]+)\]\(\.\./([^)]+)\)", r"\1 (`\2`)", markdown)
