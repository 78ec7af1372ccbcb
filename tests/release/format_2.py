"""What is asked of the stored models of format 2. `python -m tests.release.format_2` made them, once."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import ssol
from pipeline.pretraining.training import Budget, pretrain, save_prior
from ssol.methods.forecaster import prior as shipped
from ssol.training.loop import Run
from tests.release.cases import FUTURE, LONG, SHOPS, SMALL, TABLE, paths_of

FOLDER = Path(__file__).parent / "fixtures" / "format-2"


def shops():
    """With one channel of counts."""
    return pd.read_csv(SHOPS).round({"callers": 0})


def drawn(name, data, **options):
    return paths_of(ssol.load(FOLDER / name, device="cpu").forecast(data, **options))


ANSWERS = {
    "untrained": lambda: drawn("untrained", TABLE, samples=7, seed=1),
    "blend": lambda: drawn("blend", LONG, samples=8, seed=2),
    "short history": lambda: drawn("blend", pd.read_csv(LONG)[:40], samples=4, horizon=3),
    "shops": lambda: drawn("shops", shops(), future=FUTURE, samples=6, seed=3),
}


def record():
    """With a narrow prior of their own, which also shows that a saved model needs nothing of the shipped one."""
    FOLDER.mkdir()
    options = {"settings": SMALL | {"prior": {"width": 16, "steps": 60, "series": 1000}}, "quiet": True}
    with tempfile.TemporaryDirectory() as scratch, mock.patch.object(shipped, "PATH", Path(scratch, "prior.npz")):
        save_prior(pretrain(Budget(2000, 100, 20, 16), Run()), shipped.PATH)
        ssol.fit(TABLE, 6, effort=0, **options).save(FOLDER / "untrained")
        ssol.fit(shops(), 4, id="shop", known="offer", holidays="DE", **options).save(FOLDER / "shops")
        blend = ssol.fit(LONG, 6, **options)
        assert blend.network.conditioner.share.any()
        blend.save(FOLDER / "blend")
    np.savez_compressed(FOLDER / "answers.npz", **{name: ask() for name, ask in ANSWERS.items()})


if __name__ == "__main__":
    record()
