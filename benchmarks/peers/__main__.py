"""Run ssol and its peers on the same windows, threads and scorer, and write docs/peers.md from the results.

Each result is stored as it finishes, and one that is stored is not run again unless --again says so.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.peers.data import values_of
from benchmarks.peers.job import Job
from benchmarks.peers.page import write_page
from benchmarks.peers.protocol import TABLES, job_for
from benchmarks.peers.roster import ROSTER
from benchmarks.peers.running import Bench
from ssol.config import whole_number
from ssol.devices import choose_device
from ssol.errors import InputError, SettingError, SsolError


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__, allow_abbrev=False)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--models", nargs="+", choices=ROSTER, default=list(ROSTER))
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--solar-end", type=Path, metavar="F", help="a dated table of Solar's end, for its download")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--again", action="store_true", help="train and score even what has a stored result")
    mode.add_argument("--rescore", action="store_true", help="the same, but keep the models that are trained")
    mode.add_argument("--timing", action="store_true", help="only time the models, one after another")
    mode.add_argument("--tune", action="store_true", help="only score NHITS's candidates on ETTh1's validation rows")
    mode.add_argument("--page", action="store_true", help="only write the page and its picture")
    return parser.parse_args(words)


def run(arguments: argparse.Namespace, bench: Bench) -> int:
    def job(table: str, *, tuning: bool = False) -> Job:
        values = values_of(TABLES[table], bench.work / "downloads", arguments.solar_end)
        return job_for(TABLES[table], values, tuning=tuning)

    pairs = [(t, m) for t in arguments.tables for m in arguments.models if TABLES[t].task == ROSTER[m].task]
    if not pairs:
        raise SettingError("None of these models suits these tables; csdi and ssol-impute go with etth1-gaps alone.")
    if arguments.tune:
        bench.tune_nhits(job("etth1", tuning=True))
        return 0
    if arguments.timing:
        pairs = [(t, m) for t, m in pairs if bench.is_current(t, m)]
        if not pairs:
            raise SettingError("None of these models has a result yet; run this without --timing first.")
        bench.retime(pairs, {table: job(table) for table, _ in pairs})
        return 0
    failed = set()
    for table, model in pairs:
        if table in failed or (bench.is_current(table, model) and not (arguments.again or arguments.rescore)):
            continue
        print(f"{table}: {model}", file=sys.stderr)
        try:
            task = job(table)
            if arguments.again:
                bench.forget(table, model)
            bench.store(table, model, bench.measure(table, ROSTER[model], task))
        except SsolError as error:
            # The other tables and models go on. Bad data would fail every model of its table alike.
            print(f"peers: {error}", file=sys.stderr)
            failed.add(table if isinstance(error, InputError) else f"{table}/{model}")
    return 2 if failed & set(TABLES) else int(bool(failed))


def main(words: Sequence[str] | None = None) -> int:
    arguments = parse(words)
    try:
        bench = Bench(str(choose_device(arguments.device)), whole_number("threads", arguments.threads))
        status = 0 if arguments.page else run(arguments, bench)
        write_page(bench.results)
    except SsolError as error:
        print(f"peers: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return status


if __name__ == "__main__":
    sys.exit(main())
