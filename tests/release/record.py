"""How `fixtures/0.1.0` was made, with that release (commit 7d6090d) on the path: `python -m tests.release.record`.

It names that release's inner modules, and refuses to run over its own output: a fixture is never rewritten.
"""

import json
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import ssol
import tests.conftest  # noqa: F401  (turns telemetry off)
from tests.release import cases, surface
from tests.release.cases import FUTURE, LONG, SHOPS, SMALL, STORED, TABLE, UNFINISHED


def write_tables():
    rng = np.random.default_rng(0)
    stamps = pd.date_range("2024-01-01", periods=360, freq="2h", name="time")
    day, shock = np.sin(np.arange(360) * np.pi / 6), np.convolve(rng.normal(size=362), [0.6, 0.5, 0.4], "valid")
    # The network sorts its channels by name, and these are not in that order. The first is often at its bound.
    columns = {
        "sun": (day > 0.1) * (4 * day + 2 * shock + 2).clip(0),
        "load": 10 - 3 * day + 2 * shock + rng.normal(size=360),
    }
    table = pd.DataFrame(columns, stamps).mask(rng.random((360, 2)) < 0.06)
    table.iloc[40:45, 1] = np.nan
    table.round(2).to_csv(TABLE)
    hours = pd.date_range("2024-03-01", periods=1000, freq="h", tz="Europe/Berlin", name="time")
    flow = np.sin(np.arange(1000) * np.pi / 12) + np.convolve(rng.normal(size=1002), [0.4] * 3, "valid")
    pd.DataFrame({"flow": (flow + 2).clip(0) * (hours.tz_convert("UTC").hour > 2)}, hours).round(2).to_csv(LONG)
    parts = []
    for number, rows in enumerate((154, 154, 154, 119, 63, 15, 9, 2)):
        days = pd.date_range(end="2024-06-30", periods=rows + 4, name="day")
        offer = (rng.random(rows + 4) < 0.25).astype(int)
        mood = np.exp(np.convolve(rng.normal(size=rows + 7), [0.15] * 4, "valid"))
        sales = 2.0**number * (3 + 2 * (days.day_of_week > 4) + 3 * offer) * mood * (days.day_of_week > 0)
        columns = {"sales": sales, "callers": 20 * mood + rng.normal(size=rows + 4), "offer": offer}
        parts.append(pd.DataFrame({"shop": f"shop {8 - number}", **columns}, days).round(1))
    pd.concat(part[:-4] for part in parts).to_csv(SHOPS)
    pd.concat(part[-4:] for part in parts).drop(columns=["sales", "callers"]).to_csv(FUTURE)


def write_models():
    from ssol.ops.serving import save_mlflow_model
    from ssol.tables import ReadOptions, read_panel

    table, shops = pd.read_csv(TABLE)[:260], pd.read_csv(SHOPS).query("day < '2024-05-20'")
    paper = {"denoiser": {"width": 8, "layers": 2, "rank": 2, "steps": 200}, "operator": {"steps": 40}}
    known = {"id": "shop", "known": "offer"}
    for name, data, asked in (
        ("table", table, {"horizon": 6, "lookback": 24, "settings": SMALL}),
        ("shops", shops, {"horizon": 4, "lookback": 21, "settings": SMALL, **known}),
        ("long", LONG, {"horizon": 6, "lookback": 600, "settings": SMALL}),
        ("impute", table, {"task": "impute", "lookback": 16, "settings": SMALL}),
        ("paper", table, {"horizon": 4, "lookback": 12, "recipe": "paper", "settings": paper}),
        ("paper-impute", table, {"task": "impute", "lookback": 16, "recipe": "paper", "settings": paper}),
    ):
        model = ssol.fit(data, **asked, device="cpu", quiet=True)
        print(name, "all zero:", [key for key, w in model.network.state_dict().items() if w.numel() and not w.any()])
        model.save(STORED / name)
    folder = STORED / "mlflow"
    save_mlflow_model(cases.stored("table"), read_panel(TABLE, ReadOptions()), folder)
    # Without its bundled source, the stored model is served by the code under test.
    shutil.rmtree(folder / "code")
    (folder / "MLmodel").write_text(re.sub("code: code", "code: null", (folder / "MLmodel").read_text()))


def write_unfinished():
    """Stopped by Ctrl-C in the last loop. Little is left to train, so processors cannot drift far apart."""
    from ssol.model.fitting import Fitting
    from ssol.training import loop

    def save_then_stop(path, header, tensors, save=loop.save_checkpoint):
        save(path, header, tensors)
        if path.stem == "operator" and header["curve"][-1]["step"] == 30:
            raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as scratch:
        with mock.patch.object(loop, "save_checkpoint", save_then_stop), suppress(KeyboardInterrupt):
            cases.resumed(scratch)
        shutil.copytree(next(Path(scratch).iterdir()), STORED / "unfinished" / "checkpoints")
        start = Fitting(TABLE, **UNFINISHED)
        assert start.model.settings == cases.stored("table").settings
        facts = [start.model.schema.to_json(), start.model.settings.to_json(), 1.0, UNFINISHED["seed"], 54, "cpu"]
        rows = b"".join(tensor.contiguous().numpy().tobytes() for tensor in vars(start._trainer.training.rows).values())
        (STORED / "unfinished" / "hashed.bin").write_bytes(json.dumps(facts).encode() + rows)
        model = cases.resumed(scratch)
    return cases.paths_of(model.forecast(TABLE, samples=20))


def write_lines(path, content):
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    STORED.mkdir(parents=True)
    write_tables()
    write_models()
    answers = {name: ask() for name, ask in cases.ANSWERS.items()} | {"resumed": write_unfinished()}
    np.savez_compressed(STORED / "answers.npz", **answers)
    for name, backtest in cases.BACKTESTS.items():
        write_lines(STORED / f"backtest-{name}.json", backtest().to_json())
    write_lines(STORED / "names.json", surface.names())
    write_lines(STORED / "commands.json", surface.commands())
