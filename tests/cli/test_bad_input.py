import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

SITES = "forecast sites.csv --id site --known price --horizon 6"


@pytest.fixture(scope="module")
def bad_files(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    table, future = pd.read_csv(samples / "my.csv"), pd.read_csv(samples / "future.csv")
    (folder / "empty.csv").touch()
    table[["timestamp"]].assign(word="a").to_csv(folder / "words.csv", index=False)
    table[:2].to_csv(folder / "short.csv", index=False)
    table.rename(columns={"load": "power"}).to_csv(folder / "other.csv", index=False)
    table[["timestamp"]].join(table["load"][::40]).to_csv(folder / "sparse.csv", index=False)
    future[:4].to_csv(folder / "brief.csv", index=False)
    future.drop(index=2).to_csv(folder / "holed.csv", index=False)
    future.rename(columns={"price": "cost"}).to_csv(folder / "renamed.csv", index=False)
    future.assign(price="high").to_csv(folder / "worded.csv", index=False)
    for name in ("damaged", "newer"):
        shutil.copytree(samples / "model", folder / name)
    (folder / "damaged/weights.safetensors").write_bytes(b"cut")
    (folder / "newer/model.json").write_text(json.dumps({"format_version": 10**6}))
    return folder


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("forecast absent.csv --horizon 6", "Cannot read absent.csv"),
        ("forecast empty.csv --horizon 6", "is empty"),
        ("forecast - --horizon 6", "Standard input is empty"),
        ("forecast words.csv --horizon 6", "num"),
        ("forecast short.csv --horizon 6", "2 rows"),
        ("forecast my.csv", "--horizon"),
        ("forecast my.csv --horizon 0", "positive"),
        ("forecast my.csv --horizon soon", "'soon'"),
        ("forecast my.csv --horizon 6 --device cuda:99", "absent"),
        ("forecast my.csv --horizon 6 --samples 0", "samples"),
        ("forecast my.csv --horizon 6 --samples many", "--samples"),
        ("forecast my.csv --horizon 6 --quantiles 5,95", "between 0 and 1"),
        ("forecast my.csv --horizon 6 --effort nan", "effort"),
        ("forecast my.csv --horizon 6 --bounds 5:1", "no range"),
        ("forecast my.csv --horizon 6 --bounds power=0:1", "'power'"),
        ("forecast my.csv --horizon 6 --holidays Atlantis", "'Atlantis'"),
        ("forecast my.csv --hor 6", "--hor"),
        ("forecast my.csv --horizon 6 --out absent/f.csv", "does not exist"),
        ("forecast my.csv --horizon 6 --out ''", "file name"),
        ("forecast my.csv --horizon 6 --out my.csv", "also an input"),
        ("forecast my.csv --horizon 6 --out f.csv --paths f.csv", "another output"),
        ("forecast my.csv --horizon 6 --out f.doc", "format"),
        ("forecast my.csv --horizon 6 --plot f.gif", "format"),
        ("forecast my.csv --horizon 6 --plot f.png --plot-channels power", "'power'"),
        ("forecast my.csv --horizon 6 --plot f.png --plot-items north", "no items"),
        ("forecast my.csv --horizon 6 --plot-channels load", "add --plot"),
        ("forecast my.csv --horizon 6 --samples 100000 --paths p.xlsx", "worksheet"),
        ("forecast my.csv --horizon 6 --future future.csv", "--known"),
        (SITES, "'price' has no value at 2024-01-13 00:00"),
        (f"{SITES} --future brief.csv", "'price' has no value at 2024-01-13 04:00"),
        (f"{SITES} --future holed.csv", "'price' has no value at 2024-01-13 02:00"),
        (f"{SITES} --future renamed.csv", "'price'"),
        (f"{SITES} --future worded.csv", "'price'"),
        (f"{SITES} --future absent.csv", "absent.csv"),
        (f"{SITES} --future -", "--future is empty"),
        (f"{SITES} --future future.csv --out future.csv", "also an input"),
        ("forecast - --future - --horizon 6", "both"),
        ("forecast other.csv --model model", "'load'"),
        ("forecast short.csv --model model", "2 rows"),
        ("forecast my.csv --model absent", "no model"),
        ("forecast my.csv --model damaged", "damaged"),
        ("forecast my.csv --model newer", "upgrade"),
        ("forecast my.csv --model filler", "trained to impute"),
        ("forecast my.csv --model model --horizon 7", "6 steps"),
        ("forecast my.csv --model model --effort 2", "--effort"),
        ("forecast my.csv --model model --out model/f.csv", "model's folder"),
        ("fit my.csv --horizon 6", "--out"),
        ("fit my.csv --out new", "horizon"),
        ("fit my.csv --out new --task impute --horizon 6", "no horizon"),
        ("fit my.csv --horizon 6 --out data.csv", "is a file"),
        ("fit my.csv --horizon 6 --out .", "other files"),
        ("fit my.csv --horizon 6 --out absent/new", "does not exist"),
        ("fit my.csv --horizon 6 --out new --checkpoints new/progress", "the model goes there"),
        ("fit my.csv --horizon 6 --out new --checkpoints my.csv", "is a file"),
        ("fit other.csv --from model --out new", "'load'"),
        ("fit my.csv --from model --out new --horizon 7", "6 steps"),
        ("fit my.csv --from model --out new --task impute", "trained to forecast"),
        ("fit my.csv --from model --out new --recipe paper", "recipe"),
        ("fit my.csv --from damaged --out new", "damaged"),
        ("impute data.csv --out data.csv", "also an input"),
        ("impute data.csv --out f.csv --bands absent/b.csv", "does not exist"),
        ("impute data.csv --out f.csv --model model", "trained to forecast"),
        ("impute data.csv --out f.csv --plot f.png --plot-channels power", "'power'"),
        ("impute other.csv --out f.csv --model filler", "'load'"),
        ("impute data.csv --out f.csv --bounds power=0:1", "'power'"),
        ("impute sparse.csv --out f.csv", "values"),
        ("impute my.csv --out f.csv --device tpu", "'tpu'"),
        ("ask my.csv --horizon 6", "no question"),
        ("ask my.csv --horizon 6 --total --end 2024-01-13", "beyond the paths"),
        ("ask my.csv --horizon 6 --total --channels power", "'power'"),
        ("ask my.csv --horizon 6 --total --per often", "'often'"),
        ("ask my.csv --horizon 6 --above nan", "not finite"),
        ("ask my.csv --horizon 6 --path-band --samples 10", "at least 20 paths"),
        ("ask my.csv --horizon 6 --path-band --total", "of its own"),
        ("ask my.csv --horizon 6 --total --jointly", "--across"),
        ("ask my.csv --horizon 6 --above 1 --quantiles 0.9", "--quantiles would have no effect"),
        ("ask my.csv --horizon 6 --total --per day --per week", "--per takes one value"),
        ("ask my.csv --horizon 6 --total --partial", "add --sum-by"),
        ("forecast my.csv --horizon 6 --out a.csv --out b.csv", "--out takes one value"),
        ("forecast my.csv --horizon 6 --bounds load=0:1 --bounds load=0:2", "twice"),
        ("forecast my.csv --horizon 6 --effort 0 --validation 20", "--validation would have no effect"),
        ("forecast my.csv --horizon 9000 --samples 100000 --effort 0", "above the limit"),
        ("forecast sites.csv --id site --horizon 6 --recipe paper --sum-by all", "--independent"),
        ("impute data.csv --out f.csv --quantiles 0.9", "add --bands"),
        ("backtest sites.csv --horizon 6 --sum-by site --sum-by all", "--sum-by takes one value"),
        ("backtest my.csv --horizon 6 --quantiles 0.9", "add --forecasts"),
        ("retrain my.csv --name a --horizon 6 --params other.yaml", "--params would have no effect"),
        ("retrain my.csv --name a --horizon 6 --retry-delay 5", "add --retries"),
        ("schedule --cron '0 1 * * 6' --repro --effort 2 --bounds 0:", "--bounds and --effort would have no effect"),
        ("forecast my.csv --model model --columns price", "--columns are 'load', 'temperature', 'price'"),
        ("backtest my.csv --model model --columns price", "fit another model"),
        ("impute data.csv --model filler --out f.csv --known price", "--known are none"),
        ("fit my.csv --from model --out new --columns price", "fit another model"),
        ("demo --out my.csv", "Cannot make the folder"),
        ("demo --effort -1", "effort"),
    ],
)
def test_one_sentence_and_status_2_before_any_training(ssol, bad_files, no_training, line, words):
    shutil.copytree(bad_files, ".", dirs_exist_ok=True)
    before = contents()
    out, error = ssol(f"{line} --quiet", status=2)
    assert out == "" and error.startswith("ssol: ") and error.count("\n") == 1 and words in error
    assert contents() == before
