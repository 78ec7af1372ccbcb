"""What is asked of the stored models of format 3. `python -m tests.release.format_3` made them, once."""

from pathlib import Path

import numpy as np

import ssol
from tests.release.cases import SMALL, TABLE, paths_of

FOLDER = Path(__file__).parent / "fixtures" / "format-3"


def stored(name):
    return ssol.load(FOLDER / name, device="cpu")


ANSWERS = {
    "scored": lambda: paths_of(stored("scored").forecast(TABLE, samples=7, seed=1)),
    "impute": lambda: paths_of(stored("impute").impute(TABLE, samples=3, seed=2)),
}


def record():
    FOLDER.mkdir()
    narrow = SMALL | {"denoiser": SMALL["denoiser"] | {"layers": 1}}
    ssol.fit(TABLE, 4, lookback=12, recipe="scored", settings=narrow, quiet=True).save(FOLDER / "scored")
    ssol.fit(TABLE, task="impute", lookback=16, settings=narrow, quiet=True).save(FOLDER / "impute")
    np.savez_compressed(FOLDER / "answers.npz", **{name: ask() for name, ask in ANSWERS.items()})


if __name__ == "__main__":
    record()
