"""Orders and scenarios from the command."""

import io
from pathlib import Path

import pandas as pd

from ssol import load


def test_an_order_is_that_of_python(ssol):
    result = load("sites").forecast("sites.csv", future="future.csv", horizon=3)
    stock = pd.DataFrame({"site": result.item_ids, "stock": 5})
    line = f"order sites.csv --model sites --future future.csv --lead-time 3h --channels {result.channels[0]} --on-hand"
    table = pd.read_csv(io.StringIO(ssol(f"{line} -", stdin=stock.to_csv(index=False).encode()).out))
    expected = result.order(on_hand=5, channels=result.channels[0])
    pd.testing.assert_series_equal(table["quantity"], expected["quantity"], check_dtype=False)
    stock.to_csv("stock.csv", index=False)
    ssol(f"{line} stock.csv --out stock.csv", status=2)
    assert "service level" in ssol(f"{line} 5 --service 95", status=2).err


def test_scenarios_stand_side_by_side_with_their_difference(ssol):
    future = pd.read_csv("future.csv")
    future.assign(price=1.2 * future.price).to_csv("dear.csv", index=False)
    both = "sites.csv --model sites --scenario usual=future.csv --scenario dear=dear.csv"
    ssol(f"forecast {both} --out both.csv --plot both.png")
    means = pd.read_csv("both.csv").groupby("scenario")["mean"].sum()
    assert abs(means["dear"] - means["usual"] - means["dear - usual"]) < 1e-3 and Path("both.png").exists()
    asked = pd.read_csv(io.StringIO(ssol(f"ask {both} --total --sum-by all").out))
    assert asked["scenario"].unique().tolist() == ["usual", "dear", "dear - usual"]
    assert "name of its own" in ssol(f"forecast {both} --scenario dear=future.csv", status=2).err
    ssol(f"forecast {both} --out dear.csv", status=2)
