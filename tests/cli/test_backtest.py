import json
from pathlib import Path

import pandas as pd
import pytest


def test_it_fits_first_and_writes_the_scores_and_the_page(ssol):
    printed = ssol("backtest my.csv --horizon 6h --effort 0.01 --samples 20 --json b.json --report b.html")
    scores = json.loads(Path("b.json").read_text())
    assert scores["origins"] == 100 and scores["source"] == "my.csv"
    assert all(scores["models"][name]["mae"] > 0 for name in ("ssol", "naive", "seasonal_naive"))
    assert printed.out.split("\n\n")[-1].startswith(f"Verdict: {scores['verdict']['headline']}")
    assert scores["verdict"]["headline"] in Path("b.html").read_text(encoding="utf-8")


def test_a_saved_model_is_tested_on_newer_rows_only(ssol, no_training):
    table = pd.read_csv("sites.csv", parse_dates=["timestamp"])
    newer = table.assign(timestamp=table.timestamp + pd.Timedelta(days=12))
    pd.concat([table, newer]).to_csv("longer.csv", index=False)
    printed = ssol("backtest longer.csv --model sites --origins 5 --samples 20 --quiet")
    assert f"Left out {len(table)} rows" in printed.out and "10 forecasts over 2 items" in printed.out
    assert "Too few origins" in printed.out and not printed.err
    ssol("backtest longer.csv --model sites --origins 5 --samples 20 --forecasts f.csv --quantiles 0.5 --sum-by all")
    assert list(pd.read_csv("f.csv")) == ["origin", "timestamp", "channel", "mean", "0.5", "actual"]
    printed = ssol("backtest longer.csv --model sites --origins 5 --samples 20 --rival longer.csv --json b.json")
    assert json.loads(Path("b.json").read_text())["models"]["rival"]["mae"] == 0 and "\nRival: " in printed.out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--horizon"),
        ("--model model", "give newer rows"),
        ("--model filler", "trained to impute"),
        ("--model model --test 50", "leave out --test"),
        ("--horizon 286", "has 288 rows"),
        ("--horizon 6 --origins 0", "--origins"),
        ("--horizon 6 --report r.pdf", ".html"),
        ("--horizon 6 --json my.csv", "also an input"),
        ("--horizon 6 --rival data.csv --forecasts data.csv", "also an input"),
        ("--horizon 6 --rival absent.csv", "rival's forecasts"),
        ("--horizon 6 --sum-by all", "no items to sum"),
        ("--horizon 6 --report absent/r.html", "does not exist"),
    ],
)
def test_bad_input_is_refused_before_training(ssol, no_training, flags, words):
    assert words in ssol(f"backtest my.csv {flags}", status=2).err
