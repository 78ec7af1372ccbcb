"""A forecast in parts is that of one process, however the rows are stored and the items are cut."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.cli.main import main
from ssol.ops.processes import LOOPBACK, free_port, guarded

DAYS = pd.date_range("2024-01-01", periods=60)
STORES, PRODUCTS = ("007", "7", "a/b"), ("x", "y", "z")
DRAWN = {"samples": 20, "seed": 3, "quiet": True}
ROUNDING = 2e-4  # of 32 bits, in totals near 300


def sales():
    """With a price, whose next three days follow each item's last sale."""
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product((STORES, PRODUCTS, DAYS), names=["store", "product", "day"]).to_frame(index=False)
    rows["price"] = rng.uniform(1, 2, len(rows))
    rows["sold"] = 50 - 9 * rows.price + np.tile(rng.normal(0, 3, len(DAYS)), 9) + rng.normal(size=len(rows))
    return rows.assign(sold=rows.sold.where(rows.day < DAYS[-3]))


def ending(rows, early, spared=()):
    """All but the `spared` items end so many days early."""
    is_spared = (rows.store + rows["product"]).isin(spared)
    return rows.assign(sold=rows.sold.where(is_spared | (rows.day < DAYS[-3 - early])))[
        is_spared | (rows.day <= DAYS[-1 - early])
    ]


@pytest.fixture(scope="module")
def model():
    """It has not seen the last store."""
    return ssol.fit(sales().query("store != 'a/b'"), 3, id="store,product", known="price", effort=0, quiet=True)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(rows, name="sales", by="store"):
    rows.sample(frac=1, random_state=0).to_parquet(name, partition_cols=[by], index=False, row_group_size=70)
    return name


def assert_same(table, expected):
    ordered = (one.sort_values(["item_id", "timestamp"], ignore_index=True) for one in (table, expected))
    pd.testing.assert_frame_equal(*ordered, rtol=0, atol=ROUNDING)


def assert_as_one_process(model, rows, data, summing=None, future=None, parts=4, dask=None, **options):
    summing, levels = summing or {}, ["store,product", "store", "all"]
    ahead = {} if future is None else {"future": "future"}
    totals = ssol.forecast_in_parts(
        data, model, out="f.parquet", sum_by=levels, parts=parts, dask=dask, **ahead, **summing, **DRAWN, **options
    )
    whole = model.forecast(rows, future=future, **DRAWN, **options)
    expected = whole.summed(*levels, **summing)
    assert_same(pd.read_parquet("f.parquet"), whole.to_frame())
    assert_same(totals.path_band(0.5), expected.path_band(0.5))
    assert (totals.totals, totals.skipped) == (expected.totals, expected.skipped)
    assert totals.to_frame().level.tolist() == expected.to_frame().level.tolist()
    for group in expected:
        np.testing.assert_allclose(totals[group].paths, expected[group].paths, rtol=0, atol=ROUNDING)
        pd.testing.assert_frame_equal(totals[group].history, expected[group].history, check_freq=False)
    assert not [*Path().glob(".*")]


@pytest.mark.parametrize(("by", "parts"), [("store", 1), ("store", 40), ("month", 3)])
def test_paths_and_totals_are_those_of_one_process(model, by, parts, monkeypatch):
    monkeypatch.setattr("ssol.ops.parts._PART_CELLS", 600)
    rows = sales()
    assert_as_one_process(model, rows, stored(rows.assign(month=rows.day.dt.month), by=by), parts=parts)


def test_dates_may_be_folders_and_an_id_may_be_spelled_in_two_ways(model):
    rows = sales().replace({"product": {"x": "é"}})
    spelled = rows.assign(product=rows["product"].where((rows.day != DAYS[-9]) | (rows["product"] != "é"), " e\u0301"))
    assert_as_one_process(model, rows, stored(spelled.assign(day=rows.day.dt.strftime("%Y-%m-%d")), by="day"))


@pytest.mark.parametrize(
    ("early", "summing", "options"),
    [(9, {}, {}), (9, {}, {"until": "2024-02-28"}), (1, {"partial": True}, {})],
    ids=["stopped", "until", "late"],
)
def test_the_tables_last_day_holds_for_parts_that_end_before_it(model, early, summing, options):
    rows = ending(sales(), early, spared=["7y"])
    assert_as_one_process(model, rows, stored(rows), summing, **options)


def test_late_items_are_not_summed_unasked_even_where_their_parts_hold_no_other(model):
    with pytest.raises(ssol.DataError, match="end just before the others'"):
        ssol.forecast_in_parts(stored(ending(sales(), 1, ["7y"])), model, out="f.csv", sum_by="all", parts=40)
    assert [*Path().iterdir()] == [Path("sales")]


@pytest.mark.parametrize("has_ids", [True, False])
def test_absent_rows_are_zeros_up_to_the_tables_last_day_and_the_future_may_be_apart(model, has_ids):
    rows, future = ending(sales(), 9, ["7y"]).dropna(), sales().query("sold != sold").drop(columns="sold")
    future = future if has_ids else future[["day", "price"]][:3]
    future.to_parquet("future")
    assert_as_one_process(model, rows, stored(rows), future=future, absent="zero")


@pytest.mark.parametrize(("rows_left", "early"), [(2, 0), (2, 1), (0, 0)], ids=["short", "short and last", "empty"])
def test_an_item_that_cannot_be_forecast_is_skipped_even_where_its_part_holds_no_other(model, rows_left, early):
    rows = sales().query("store == '7'")
    rows = ending(rows, early, spared=["7y"])
    rows.loc[rows["product"] == "y", "sold"] = np.where(DAYS.isin(DAYS[-3 - rows_left : -3]), 40, np.nan)
    rows = rows[(rows["product"] != "y") | (rows.day >= DAYS[-5])]
    assert_as_one_process(model, rows, stored(rows, by="product"), {"partial": True}, parts=41)  # One each.


def test_a_member_that_is_a_function_reaches_the_parts():
    def last_value(histories, _known, horizon, levels):
        return [one[-1] + np.add.outer(levels, np.zeros((horizon, 1))) for one in histories]

    rows = sales().dropna().drop(columns="price")
    model = ssol.fit(rows, 3, id="store,product", member=last_value, effort=0, quiet=True)
    assert model.schema.member.share > 0
    assert_as_one_process(model, rows, stored(rows), parts=2)


def test_a_new_item_is_named_and_no_total_lacks_it_unasked(caplog):
    rows = sales().dropna().drop(columns="price").assign(brand="b")
    model = ssol.fit(rows, 3, id="store,product", static="brand", effort=0, quiet=True)
    rows = pd.concat([rows, rows[-1:].assign(product="new")])
    assert "a\\/b/new" in model.forecast(rows)
    with caplog.at_level(logging.WARNING, "ssol"):
        ssol.forecast_in_parts(stored(rows), model, out="f.parquet", parts=2)
    assert pd.read_parquet("f.parquet").item_id.nunique() == 9 and "no forecast of 1 item, 'a\\/b/new'" in caplog.text
    with pytest.raises(ssol.DataError, match=r"would lack 'a\\/b/new'.*cannot be made in parts"):
        ssol.forecast_in_parts("sales", model, sum_by="all", parts=2)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda rows: rows.to_csv("sales/more.csv"), {}, "more.csv.*only Parquet"),
        (lambda rows: rows.drop(columns="price").to_parquet("sales/z"), {}, "only one has 'price'"),
        (
            lambda rows: rows.assign(day=rows.day.dt.tz_localize("UTC")).to_parquet("sales/z"),
            {},
            "columns of .* differ",
        ),
        (lambda _: Path("sales/_delta_log").mkdir(), {}, "Delta Lake"),
        (lambda rows: rows[:1].assign(store="n", sold=-9999.0).to_parquet("sales/z"), {}, "--missing=-9999"),
        (None, {"aggregate": "sum"}, "--aggregate sum needs"),
        (None, {"id": "store"}, "--id store,product"),
        (None, {"id": "none"}, "--id has to name"),
        (None, {"out": "sales/f.parquet"}, "inside the input"),
        (None, {"out": None}, "give --out, or --sum-by"),
        (None, {"horizn": 2}, "no option 'horizn'"),
    ],
)
def test_what_parts_could_misread_is_refused(model, spoil, options, message):
    stored(sales())
    if spoil:
        spoil(sales())
    with pytest.raises(ssol.InputError, match=message):
        ssol.forecast_in_parts("sales", model, **{"out": "f.csv"} | options)
    assert [*Path().iterdir()] == [Path("sales")]


@pytest.mark.parametrize("totals", [[], ["--sum-by", "store"]])
def test_the_command_writes_for_a_folder_what_it_does_for_a_file(model, totals):
    model.save("model")
    sales().to_parquet("one.parquet")
    for data, out in (("one.parquet", "one.csv"), (stored(sales()), "parts.csv")):
        assert main(["forecast", data, "--model", "model", *totals, "--out", out]) == 0
    assert_same(pd.read_csv("parts.csv"), pd.read_csv("one.csv"))


def test_the_command_draws_totals_and_names_what_it_cannot_do(model, capsys):
    model.save("model")
    stored(sales())
    assert main(["forecast", "sales", "--model", "model", "--sum-by", "all", "--out", "f.xlsx", "--plot", "f.svg"]) == 0
    for flags, message in {
        "--horizon 3": "needs --model",
        "--model model --plot f.png --paths p.csv": "cannot do --plot or --paths",
        "--model model --sum-by all --out sales/f.csv": "inside the input",
    }.items():
        assert main(["forecast", "sales", *flags.split()]) == 2 and message in capsys.readouterr().err


@pytest.mark.system
def test_dask_workers_give_the_same_and_pass_on_a_refusal(model, capsys):
    from distributed import Client

    address = f"tcp://{LOOPBACK}:{(port := free_port())}"
    unseen = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    environment = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "1 hour"}
    data = stored(rows := ending(sales(), 9, ["7y", "007x"]))
    model.save("model")
    with ExitStack() as stack:
        stack.enter_context(guarded(["dask", "scheduler", "--port", port, *unseen], env=environment))
        worker = ["dask", "worker", address, *unseen, "--no-nanny", "--nthreads", 2, "--death-timeout", 900]
        stack.enter_context(guarded(worker, env=environment, cwd="/"))
        with Client(address, timeout=900, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=900)
        assert_as_one_process(model, rows, data, {}, parts=7, dask=address)
        assert main(["forecast", data, "--model", "model", "--dask", address, "--out", "f.csv", "--horizon", "9"]) == 2
    assert "forecasts 3 steps, not 9" in capsys.readouterr().err
