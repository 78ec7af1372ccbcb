import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ssol import load


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_standard_output_holds_the_librarys_forecast_and_nothing_else(ssol):
    printed = ssol("forecast my.csv --model model --seed 3 --samples 30 --quantiles 0.1,0.9 --horizon 6 --quiet")
    expected = load("model").forecast("my.csv", seed=3, samples=30, quantiles=[0.1, 0.9]).to_frame()
    forecast = table(printed.out)
    assert list(forecast) == ["timestamp", "channel", "mean", "0.1", "0.9"] and printed.err == ""
    assert forecast["timestamp"][0] == "2024-01-13 00:00:00"
    np.testing.assert_allclose(forecast.iloc[:, 2:], expected.iloc[:, 2:])


def test_fitting_first_from_standard_input_equals_fit_then_forecast(ssol):
    printed = ssol("forecast - --horizon 6h --lookback 24 --effort 0.01", stdin=Path("my.csv").read_bytes())
    assert "seasonal naive" in printed.err and "90% band covers" in printed.err
    np.testing.assert_allclose(
        table(printed.out)["mean"], table(ssol("forecast my.csv --model model").out)["mean"], 1e-5
    )


def test_the_files_agree(ssol):
    assert (
        ssol("forecast my.csv --model model --out f.xlsx --paths p.parquet --plot f.svg --plot-channels price").out
        == ""
    )
    paths, picture = pd.read_parquet("p.parquet"), Path("f.svg").read_text()
    assert list(paths) == ["timestamp", "channel", "sample_id", "value"] and len(paths) == 6 * 3 * 100
    means = paths.groupby(["timestamp", "channel"], sort=False)["value"].mean()
    np.testing.assert_allclose(means, pd.read_excel("f.xlsx", engine="openpyxl")["mean"])
    summary = pd.read_excel("f.xlsx", "Summary", header=4, engine="openpyxl")
    np.testing.assert_allclose(summary["Forecast total"], means.groupby("channel", sort=False).sum())
    assert ">price<" in picture and ">load<" not in picture


def test_bounds_hold_the_paths(ssol):
    ssol("forecast my.csv --model model --bounds load=90:95 --bounds temperature=:0 --paths p.csv")
    values = pd.read_csv("p.csv").groupby("channel")["value"]
    assert 90 <= values.min()["load"] <= values.max()["load"] <= 95 and values.max()["temperature"] <= 0
    assert table(ssol("forecast my.csv --model model --bounds -9:-8").out)["mean"].between(-9, -8).all()


def test_a_future_on_standard_input_serves_the_check_and_the_forecast(ssol):
    flags = "--id site --known price --horizon 6 --lookback 24 --effort 0.01"
    piped = table(ssol(f"forecast sites.csv {flags} --future -", stdin=Path("future.csv").read_bytes()).out)
    assert piped["item_id"].tolist() == ["north"] * 6 + ["south"] * 6
    saved = table(ssol("forecast sites.csv --model sites --future future.csv").out)
    np.testing.assert_allclose(piped["mean"], saved["mean"], 1e-5)


def test_answers_come_from_the_forecasts_paths(ssol):
    paths = load("model").forecast("my.csv", seed=2).paths[:, 1:4]
    level = float(np.median(paths[..., :2].sum(2).max(1)))
    scope = "--channels load,temperature --across sum --start +1 --end '2024-01-13 03:00'"
    answers = table(ssol(f"ask my.csv --model model --seed 2 --total --peak --above {level} --below 0 {scope}").out)
    chances = [f"above {level:.15g} at any one step", "below 0 at any one step"]
    assert answers["question"].tolist() == ["total", "peak", *chances]
    assert answers["mean"][0] == pytest.approx(paths[..., :2].sum((1, 2)).mean())
    assert answers["chance"][2:].tolist() == [0.5, 0]


def test_answers_on_a_terminal_are_aligned_and_cannot_steer_it(ssol, monkeypatch):
    Path("sites.csv").write_text(Path("sites.csv").read_text().replace("north", "\x1b[2Jn"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = ssol("ask sites.csv --model sites --future future.csv --total --above -1e9").out.splitlines()
    assert len(lines) == 5 and len(set(map(len, lines))) == 1 and "\\x1b[2Jn" in lines[1] and lines[-1].endswith(" 1")
    pd.read_csv("my.csv").assign(load=1e7).to_csv("large.csv", index=False)
    assert "e+" not in ssol("ask large.csv --model model --total --channels load").out


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_behind_standard_output_is_no_traceback(ssol, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert "No space left" in ssol("forecast my.csv --model model", status=2).err


def test_a_path_band_is_wider_than_the_band_of_single_cells_and_keeps_to_bounds(ssol):
    band = table(ssol("ask my.csv --model model --path-band --bounds temperature=0:").out)
    cells = table(ssol("forecast my.csv --model model --bounds temperature=0:").out)
    assert (band["upper"] - band["lower"]).sum() > 1.1 * (cells["0.95"] - cells["0.05"]).sum()
    assert band["lower"].min() == 0


def test_totals_of_a_table_with_gaps_are_uncertain_only_where_it_has_them(ssol):
    answers = table(ssol("ask data.csv --model filler --total --per day --channels temperature").out)
    assert (answers["0.95"] > answers["0.05"]).tolist() == [day == 4 for day in range(12)]
    assert answers["mean"][0] == pytest.approx(pd.read_csv("data.csv")["temperature"][:24].sum())


def test_help_loads_nothing_heavy_and_a_forecast_nothing_needless(ssol):
    code = """if True:
        import contextlib, sys
        from ssol.cli.main import main
        for name in ("demo", "inspect", "fit", "forecast", "ask", "impute", "backtest"):
            with contextlib.suppress(SystemExit):
                main([name, "--help"])
        assert not {"torch", "numpy", "pandas"} & set(sys.modules)
        assert main(["forecast", "my.csv", "--model", "model"]) == 0
        needless = {"matplotlib", "plotly", "holidays", "openpyxl", "mlflow", "prefect", "torch._dynamo"}
        assert not needless & set(sys.modules), needless & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "usage: ssol impute" in done.stdout and "timestamp,channel,mean" in done.stdout


def test_totals_by_an_id_column_agree_with_the_items_and_with_the_questions(ssol):
    sites = pd.read_csv("sites.csv").drop(columns="price")
    pd.concat([sites.assign(meter="a"), sites.assign(meter="b", load=sites.load / 2)]).to_csv("m.csv", index=False)
    ssol("fit m.csv --id site,meter --horizon 6 --lookback 24 --effort 0.01 --out m")
    items = table(ssol("forecast m.csv --model m").out)
    by_site = table(ssol("forecast m.csv --model m --sum-by site --plot sites.svg").out)
    expected = items.groupby(["site", "timestamp"])["mean"].sum()
    np.testing.assert_allclose(by_site.set_index(["site", "timestamp"])["mean"], expected)
    asked = table(ssol("ask m.csv --model m --sum-by all --total").out)
    assert asked["mean"].tolist() == pytest.approx([expected.sum()])
    assert "totals by site of 4 items" in Path("sites.svg").read_text()
    both = table(ssol("forecast m.csv --model m --sum-by site --sum-by all --explain parts.csv --plot p.html").out)
    assert both["level"].tolist() == ["site"] * 12 + ["all"] * 6
    np.testing.assert_allclose(both["mean"], [*expected, *expected.groupby("timestamp").sum()])


def test_a_list_may_be_given_in_parts(ssol):
    parts = "--channels load --channels price --quantiles 0.1 --quantiles 0.9 --seed 1 --seed 1"
    whole = "--channels load,price --quantiles 0.1,0.9 --seed 1"
    assert (
        ssol(f"ask my.csv --model model --total {parts}").out == ssol(f"ask my.csv --model model --total {whole}").out
    )


def test_a_flag_for_another_kind_of_file_is_pointed_out(ssol):
    pd.read_csv("my.csv").to_parquet("my.parquet")
    assert ssol("inspect my.csv --sheet 2 --quiet").err == "--sheet has no effect on a text file.\n"
    assert ssol("inspect my.parquet --header 2 --quiet").err == "--header has no effect on Parquet.\n"


def test_a_total_without_an_item_must_be_asked_for(ssol):
    pd.read_csv("future.csv").assign(site="north").to_csv("north.csv", index=False)
    line = "forecast sites.csv --model sites --future north.csv"
    assert "would lack 'south'" in ssol(f"{line} --sum-by all", status=2).err
    np.testing.assert_allclose(table(ssol(f"{line} --sum-by all --partial").out)["mean"], table(ssol(line).out)["mean"])


def test_a_total_that_cannot_be_had_is_refused_before_training(ssol, no_training):
    assert "no id column 'shop'" in ssol("forecast sites.csv --id site --horizon 6 --sum-by shop", status=2).err
    assert "Only forecasts are summed" in ssol("ask data.csv --model filler --total --sum-by all", status=2).err


def test_the_parts_add_up_to_the_median_and_can_be_drawn(ssol):
    median = table(ssol("forecast my.csv --model model --explain parts.csv").out).set_index(["timestamp", "channel"])
    sums = pd.read_csv("parts.csv").groupby(["timestamp", "channel"])["value"].sum()
    np.testing.assert_allclose(sums[median.index], median["0.5"], 1e-4)
    ssol("forecast my.csv --model model --explain parts.svg --plot-channels price")
    picture = Path("parts.svg").read_text()
    assert "daily cycle" in picture and "price" in picture and "temperature" not in picture
    assert "parts.pdf" in ssol("forecast my.csv --model model --explain parts.pdf", status=2).err
