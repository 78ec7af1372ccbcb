"""Benchmarks store their tables, which the manual shows between `<!-- generated: NAME -->` and `<!-- end -->`."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import ssol
from pipeline.report.markdown import markdown
from ssol.files import write_json, write_text

MEASURED = Path(__file__).with_name("measured")
_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n)(.*?)(<!-- end -->)", re.S)


def blocks_of(page: Path) -> list[str]:
    return [block[2] for block in _BLOCK.finditer(page.read_text("utf-8"))]


def fill_blocks(page: Path, texts: Mapping[str, str]) -> None:
    old = page.read_text("utf-8")
    if absent := set(texts) - set(blocks_of(page)):
        raise LookupError(f"{page} has no block for {', '.join(sorted(absent))}.")
    write_text(page, _BLOCK.sub(lambda b: f"{b[1]}{texts[b[2]]}\n{b[4]}" if b[2] in texts else b[0], old))


def publish(
    name: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    keep: bool = True,
    headline: Mapping[str, str] | None = None,
    device: str = "cpu",
) -> None:
    """Print a table and, with `keep`, store it. A run with other options than the manual's keeps none.

    `headline` has the lines that the benchmark adds to the first table of the page on speed, by what they measure.
    """
    cells = [[*map(str, row)] for row in rows]
    print(markdown(header, cells), end="\n\n", flush=True)
    if keep:
        # Only now, since torch would count in the peak memory of the benchmarks that do without it.
        import torch

        from pipeline.cost import hardware

        about = {"hardware": hardware(torch.device(device)), "version": ssol.__version__}
        write_json(MEASURED / f"{name}.json", {"header": header, "rows": cells, "headline": headline or {}, **about})
        print(f"Stored {name}; `python -m benchmarks.pages` writes it into the manual.", file=sys.stderr)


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
