"""The gate goes on from the files that release 0.3.0 left."""

import msgspec
import numpy as np
import pandas as pd

from ssol.ops.retraining.gate import Hold
from ssol.ops.retraining.registry import from_tag
from ssol.ops.retraining.symptoms import Outline
from tests.ops.support import FIRST
from tests.ops.test_gate import Replay
from tests.release.release_3 import FOLDER


def test_a_stored_hold_goes_on_and_stored_glitches_stay_out(tmp_path):
    outline, hold = (from_tag((FOLDER / "gate" / f"{name}.json").read_text()) for name in ("outline", "hold"))
    gate, held = Replay(tmp_path, FIRST), pd.read_csv(FOLDER / "gate" / "held.csv", parse_dates=["time"])
    gate.last, gate.hold = msgspec.convert(outline, Outline), Hold(**hold)
    longer = pd.concat((held, held[-24:].assign(time=held.time[-24:] + pd.Timedelta(days=1))), ignore_index=True)
    assert gate(longer) == "held" and "'CO(GT)'" in gate.said
    assert gate.hold.since == {"values CO(GT)": held.time.iloc[-1].value // 1000}

    assert gate(longer, accept=True) == "warned"
    load = gate.snapshot.panel.items[0].values[:, 0]
    assert np.flatnonzero(np.isnan(load)).tolist() == list(range(FIRST, FIRST + 24))
