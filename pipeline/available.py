"""`make results`: `dvc repro` on every data set that can be had, and then the page, whatever has failed."""

import sys
from collections.abc import Iterator

from pipeline.download import download
from pipeline.repro import dvc
from pipeline.stage import PARTS, param, run_stage
from ssol.errors import DataError, SsolError
from ssol.ops.runtime import prefect_server

_OF_ALL_RESULTS = ("report", "track")


def _out_of_reach() -> Iterator[str]:
    for data in param("enabled.tables"):
        try:
            if not (PARTS / data).is_dir():
                download(data)
        except DataError as error:
            print(f"pipeline: {error}", file=sys.stderr)
            yield data


def _stages_without(datasets: list[str]) -> list[str]:
    from dvc.repo import Repo

    with Repo() as repo:
        stages = [stage for stage in repo.index.stages if stage.relpath == "dvc.yaml"]
    return [one.name for one in stages if one.name not in _OF_ALL_RESULTS and not {*one.cmd.split()} & {*datasets}]


def available() -> None:
    absent = list(_out_of_reach())
    with prefect_server():
        failed = dvc(["repro", "--keep-going", *_stages_without(absent)])
    if dvc(["repro", "--single-item", *_OF_ALL_RESULTS]):
        raise SsolError("The page or MLflow's store was not written; mend what it says above and run this again.")
    if absent:
        print(f"Not run, since their files cannot be had: {', '.join(absent)}.")
    if failed:
        raise SsolError("The page has what finished, but a stage failed; mend what it says above and run this again.")


if __name__ == "__main__":
    run_stage(available)
