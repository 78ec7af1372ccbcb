"""What is asked of the files that release 0.3.0 stored. `python -m tests.release.release_3` made them at 1d84a9d."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import ssol
from tests.release.cases import SMALL, TABLE, paths_of

FOLDER = Path(__file__).parent / "fixtures" / "0.3.0"
STORES, AHEAD = FOLDER / "stores.csv", FOLDER / "stores-future.csv"


def drawn(name, data, **options):
    return paths_of(ssol.load(FOLDER / name, device="cpu").forecast(data, **options))


def late_and_short():
    stores = pd.read_csv(STORES)
    return stores[(stores.store != "north") | (stores.day > "2024-11-01")]


# The horizon holds Thanksgiving and the days round it.
ANSWERS = {
    "whole": lambda: drawn("whole", STORES, future=AHEAD, samples=7, seed=1),
    "whole, one item short": lambda: drawn("whole", late_and_short(), future=AHEAD, samples=4, horizon=5),
    "untrained": lambda: drawn("untrained", STORES, future=AHEAD, samples=6, seed=2),
    "untrained, one table": lambda: drawn("untrained-table", TABLE, samples=5, seed=3),
}


def write_tables():
    import holidays

    rng, days, parts = np.random.default_rng(0), pd.date_range("2022-11-01", "2024-12-02", name="day"), []
    off = np.isin(days.date, list(holidays.country_holidays("US", years=range(2022, 2025))))
    for size, store in ((3, "north"), (20, "south"), (150, "west")):
        price, display = rng.choice([2.0, 2.5, 3.0], len(days)), rng.choice(["none", "shelf", "door"], len(days))
        mood = np.exp(np.convolve(rng.normal(size=len(days) + 5), [0.06] * 6, "valid"))
        mean = size * mood * (2 + (days.day_of_week > 4) + (display == "door")) * (3 / price) ** 2 * (1 - 0.7 * off)
        columns = {"units": rng.poisson(mean), "margin": (mean * (price - 2.2) + rng.normal(size=len(days))).round(1)}
        parts.append(pd.DataFrame({"store": store, **columns, "price": price, "display": display}, days))
    pd.concat(part[:-7] for part in parts).to_csv(STORES)
    pd.concat(part[-7:] for part in parts).drop(columns=["units", "margin"]).to_csv(AHEAD)


def write_models():
    """With a narrow prior of their own, to keep them small."""
    from pipeline.pretraining.training import Budget, pretrain, save_prior
    from ssol.methods.forecaster import prior as shipped
    from ssol.training.loop import Run

    options = {"settings": SMALL | {"prior": {"width": 16, "steps": 60, "series": 1000}}, "quiet": True}
    known = {"id": "store", "known": "price,display", "holidays": "US"}
    with tempfile.TemporaryDirectory() as scratch, mock.patch.object(shipped, "PATH", Path(scratch, "prior.npz")):
        save_prior(pretrain(Budget(2000, 100, 20, 16), Run()), shipped.PATH)
        whole = ssol.fit(STORES, 7, **known, **options)
        assert whole.network.parts == ("prior", "table", "block") and whole.network.conditioner.share.any()
        whole.save(FOLDER / "whole")
        ssol.fit(STORES, 7, effort=0, **known, **options).save(FOLDER / "untrained")
        ssol.fit(TABLE, 6, effort=0, **options).save(FOLDER / "untrained-table")


def write_gate():
    """After a bad day that was left out, and then a day in other units that is held."""
    from ssol.ops.retraining.registry import to_tag
    from tests.ops.support import DAY, FIRST, changed
    from tests.ops.test_gate import Replay

    (FOLDER / "gate").mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        gate = Replay(Path(scratch), FIRST)
        for days in 1, 2:
            gate(frame := changed(FIRST + days * DAY, lambda load: load * 1000, slice(FIRST, FIRST + 23)))
        later = changed(FIRST + 3 * DAY, lambda gas: gas * 1000, slice(FIRST + 2 * DAY, None), channel="CO(GT)")
        later.loc[frame.index, "load"] = frame.load
        assert gate(later) == "held" and gate.last.glitches and gate.hold.since
    later.to_csv(FOLDER / "gate" / "held.csv", index=False)
    (FOLDER / "gate" / "outline.json").write_text(to_tag(gate.last))
    (FOLDER / "gate" / "hold.json").write_text(to_tag(gate.hold))


if __name__ == "__main__":
    from tests.release import surface
    from tests.release.record import write_lines

    FOLDER.mkdir()
    write_tables()
    write_models()
    write_gate()
    np.savez_compressed(FOLDER / "answers.npz", **{name: ask() for name, ask in ANSWERS.items()})
    write_lines(FOLDER / "names.json", surface.names())
    write_lines(FOLDER / "commands.json", surface.commands())
