"""Benchmarks write their own figures into the manual, between `<!-- generated: NAME -->` and `<!-- end -->`."""

import argparse
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import ssol
from pipeline.report.markdown import markdown
from ssol.files import write_text

DOCS = Path(__file__).resolve().parents[1] / "docs"
_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n)(.*?)(<!-- end -->)", re.S)


def fill_blocks(page: Path, texts: Mapping[str, str]) -> None:
    old = page.read_text("utf-8")
    if absent := set(texts) - {block[2] for block in _BLOCK.finditer(old)}:
        raise LookupError(f"{page} has no block for {', '.join(sorted(absent))}.")
    write_text(page, _BLOCK.sub(lambda b: f"{b[1]}{texts[b[2]]}\n{b[4]}" if b[2] in texts else b[0], old))


def publish(page: str, name: str, header: Sequence[str], rows: Iterable[Sequence[object]], keep: bool = True) -> None:
    """Print a table and, with `keep`, write it into its page. A run with other options than the page's keeps none."""
    table = markdown(header, rows)
    print(table, end="\n\n", flush=True)
    if keep:
        # Only now, since torch would count in the peak memory of the benchmarks that do without it.
        import torch

        from pipeline.cost import hardware

        measured = f"Measured on {hardware(torch.device('cpu'))}, with ssol {ssol.__version__}."
        fill_blocks(DOCS / page, {name: f"{table}\n\n{measured}"})


def parser_of(about: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)


def run_parts(about: str | None, *parts: Callable[[], None]) -> None:
    """Those that the command line names, or else all."""
    named, parser = {part.__name__: part for part in parts}, parser_of(about)
    parser.add_argument("parts", nargs="*", default=list(named))
    chosen = parser.parse_args().parts
    if set(chosen) - set(named):
        parser.error(f"choose from {', '.join(named)}")
    for name in chosen:
        named[name]()
