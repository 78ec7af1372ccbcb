"""The pages, as files and in a real browser. How good the models are does not matter here, so none is trained."""

import base64
import copy
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.model.fitting import Fitting
from ssol.report.html.page import write_result_page
from ssol.results.fans import MOST_VALUES, Fan, context_rows, make_room
from tests.given_paths import GivenPaths, result_of

MARKUP = '</script><img src=x onerror="document.title=1"><b>bold</b> <!-- &amp; %{y}'
PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "has_touch": True}
TRACE = "name => document.getElementById('fan').data.findLast(trace => trace.name === name)"


def table(rows=300, items=("north", MARKUP)):
    rng, stamps = np.random.default_rng(0), pd.date_range("2024-01-01", periods=rows, freq="h", tz="Asia/Tokyo")
    parts = [
        pd.DataFrame({"site": item, "time": stamps, "load": 1e9 + rng.normal(size=rows), MARKUP: rng.random(rows)})
        for item in items
    ]
    return pd.concat(parts).assign(**{f"note {MARKUP}": "text"})


@pytest.fixture(scope="module")
def model():
    return Fitting(table(200), horizon=6, lookback=24, id="site", quiet=True).model


@pytest.fixture(scope="module")
def backtest(model):
    return replace(model.backtest(table(), samples=20, rivals={MARKUP: model}), source=MARKUP)


@pytest.fixture(scope="module")
def wide(backtest):
    """The size of a backtest of 862 channels over 192 steps."""
    names, rng = [f"sensor {number} of the northern motorway" for number in range(862)], np.random.default_rng(0)
    context = context_rows(192, 24)
    room, stamps = make_room(1, 862, context, 192, 6), pd.date_range("2024-01-01", periods=context + 192, freq="h")
    fans = [Fan(None, stamps, rng.random((len(stamps), 862)), rng.random((8, 192, 862))) for _ in range(room.fans)]
    assert room.channels == 862
    by_channel = {name: dict.fromkeys(names, scores["load"]) for name, scores in backtest.by_channel.items()}
    why = ssol.Explanation()
    why.series = {None: (stamps[-192:], {f"part {number}": rng.random((192, 862)) for number in range(5)})}
    by_item = {name: {} for name in backtest.models}
    return replace(backtest, fans=fans, by_channel=by_channel, by_item=by_item, explanation=why)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        found = shutil.which("chromium") or shutil.which("chromium-browser") or playwright.chromium.executable_path
        if not Path(found).exists():
            pytest.skip("Chromium is not installed.")
        yield playwright.chromium.launch(executable_path=found, timeout=180_000)


@pytest.fixture
def show(browser, tmp_path):
    """Writes a page and opens it. The test then fails on any console error, and on any request but for the file."""
    faults, contexts = [], []

    def open_page(write, content, **device):
        path = tmp_path / "page.html"
        write(content, path)
        contexts.append(browser.new_context(timezone_id="America/Denver", **device))
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("#fan .scatterlayer .trace")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def test_the_verdict_comes_first_and_names_stay_text(backtest, tmp_path):
    ssol.write_report(backtest, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    titles = [
        "Forecasts and what happened",
        "Error by lead time",
        "Reliability",
        "By item",
        "What was read and repaired",
    ]
    places = [page.index(f"<h2>{title}") for title in (backtest.verdict.headline, *titles)]
    assert places == sorted(places)
    assert "<img src=x" not in page and "<b>bold" not in page and "note &lt;/script&gt;" in page


def test_the_report_has_the_parts_of_each_items_last_forecast(backtest):
    assert {name: stamps[-1] for name, (stamps, _) in backtest.explanation.series.items()} == {
        fan.item_id: fan.timestamps[-1] for fan in backtest.fans
    }


def test_a_wide_report_stays_under_ten_megabytes(wide, tmp_path):
    ssol.write_report(wide, tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 10_000_000


@pytest.mark.parametrize("items", [1, 30, 100_000])
@pytest.mark.parametrize(("channels", "steps"), [(1, 1), (1, 10_000), (862, 720), (20_000, 24)])
def test_the_fans_of_any_table_fit_the_page(items, channels, steps):
    context = context_rows(steps, 24)
    room = make_room(items, channels, context, steps, 6)
    assert 0 < room.items * room.fans * room.channels * (context + 9 * steps) <= MOST_VALUES


@pytest.mark.parametrize("version", [1, 2])
def test_stored_scores_make_a_page_without_fans(version, tmp_path):
    stored = json.loads((Path(__file__).parents[1] / "model" / "fixtures" / f"backtest-{version}.json").read_text())
    ssol.write_report(ssol.Backtest.from_json(stored), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert stored["verdict"]["headline"] in page and 'id="fan"' not in page


@pytest.mark.system
def test_the_choosers_change_the_charts_to_the_right_values(show, backtest):
    page = show(ssol.write_report, backtest)
    for item, channel, origin in ((0, 0, 5), (0, 1, 5), (1, 1, 5), (1, 0, 2)):
        drawn = page.inner_html("#fan .scatterlayer")
        for name, place in (("item", item), ("channel", channel), ("origin", origin)):
            page.select_option(f"#{name}", index=place)
        fan = backtest.fans[6 * item + origin]
        assert page.evaluate(TRACE, "Actual")["y"] == pytest.approx(fan.actual[:, channel], rel=0, abs=1e-5)
        assert page.evaluate(TRACE, "90% band")["y"] == pytest.approx(fan.curves[4, :, channel], rel=0, abs=1e-5)
        assert pd.Timestamp(page.evaluate(TRACE, "Median")["x"][0]) == fan.timestamps[-6].tz_localize(None)
        assert (page.inner_html("#fan .scatterlayer") == drawn) == (item == channel == 0)
    page.select_option("#metric", "mae")
    by_lead = page.evaluate("document.getElementById('lead').data[0].y")
    assert by_lead == pytest.approx(backtest.by_lead["ssol"]["mae"], rel=1e-3)
    assert page.locator("#reliability .scatterlayer .trace").count() == 4


@pytest.mark.system
def test_markup_shows_as_text_and_the_chart_zooms(show, backtest):
    page = show(ssol.write_report, backtest)
    page.click("[data-chooser=channel] button[value='1']")
    page.select_option("#item", index=1)
    assert page.text_content("#fan-title") == f"{MARKUP} · {MARKUP}"
    assert page.text_content("h1") == MARKUP and page.title() == f"Backtest: {MARKUP}"
    assert MARKUP in page.locator("#lead .legendtext").all_text_contents()
    assert page.locator("img[onerror]").count() == 0
    span = "(([from, to]) => new Date(to) - new Date(from))(document.getElementById('fan').layout.xaxis.range)"
    whole = page.evaluate(span)
    page.click("#fan [data-title='Zoom in']")
    page.wait_for_function(f"() => {span} < {0.6 * whole}")


@pytest.mark.system
def test_a_wide_report_works_on_a_phone(show, wide):
    page = show(ssol.write_report, wide, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    assert page.locator("#verdict h2").bounding_box()["y"] < 400
    assert page.locator("#channel option").count() == 862
    assert page.is_visible("#parts") and page.is_hidden("#no-parts")
    page.select_option("#channel", index=861)
    assert page.is_hidden("#parts") and page.is_visible("#no-parts")
    assert page.evaluate(TRACE, "Median")["y"] == pytest.approx(wide.fans[0].curves[2, :, 861], abs=1e-4)


@pytest.mark.system
def test_the_rival_has_its_verdict_its_gaps_and_its_line_on_a_phone(show, model):
    found = model.backtest(table(), samples=20, rival=table()[:-10].assign(load=1e9))
    page = show(ssol.write_report, found, **PHONE)
    assert page.text_content("#rival h2") == found.rival_verdict.headline
    page.click("#rival summary")
    assert page.locator("#rival li").all_inner_texts() == found.rival_gaps()
    assert page.locator("img[onerror]").count() == 0
    line = page.evaluate("document.getElementById('lead').data.find(trace => trace.name === 'rival').y")
    assert line == pytest.approx(found.by_lead["rival"]["mase"], rel=1e-3)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


@pytest.mark.system
def test_a_forecast_has_a_page(show, model):
    result = model.forecast(table(), samples=20)
    page = show(write_result_page, result)
    page.select_option("#item", label="north")
    page.select_option("#channel", index=1)
    assert page.evaluate(TRACE, "Median")["y"] == pytest.approx(result["north"].quantiles(0.5)[0, :, 1], abs=1e-5)


@pytest.mark.system
@pytest.mark.parametrize("kind", ["forecast", "backtest"])
def test_why_this_figure_follows_the_choice(show, model, backtest, kind):
    result = model.forecast(table(), samples=20)
    page = show(write_result_page, result) if kind == "forecast" else show(ssol.write_report, backtest)
    series = list((result.explain() if kind == "forecast" else backtest.explanation).series.values())
    for item, channel in ((1, 0), (1, 1), (0, 1)):
        page.select_option("#item", index=item + (kind == "forecast"))  # after the total
        page.select_option("#channel", index=channel)
        drawn = page.evaluate("Object.fromEntries(document.getElementById('parts').data.map(t => [t.name, t.y]))")
        parts = series[item][1]
        for name, part in {**parts, "median": sum(parts.values())}.items():
            assert drawn[name] == pytest.approx(part[:, channel], rel=0, abs=1e-5)
        assert page.text_content("#parts-title") == page.text_content("#fan-title")


def cells(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.eval_on_selector_all(f"#{table} tbody tr", script)


@pytest.mark.system
def test_a_forecast_page_finds_an_item_among_thousands_and_lists_its_numbers(show, tmp_path, monkeypatch):
    """Item n sells n at every step, give or take a tenth. The charts have room for the larger items alone."""
    spread = np.linspace(0.9, 1.1, 4)[:, None, None].repeat(3, 1)
    first = GivenPaths(spread, freq="D")
    items = {MARKUP if n == 2900 else f"Café {n}": copy.copy(first) for n in range(3000, 0, -1)}
    for n, item in enumerate(reversed(items.values()), 1):
        item.given, item._summaries = n * spread, {}
    monkeypatch.setattr("ssol.report.html.page.MOST_VALUES", 40_000)
    page = show(write_result_page, result_of(items, items_move_together=True), **PHONE)
    assert cells(page, "figures")[0][:2] == ["Total of all", f"{3 * 3000 * 3001 // 2:,}"]
    assert len(cells(page, "figures")) == 200 and "3,001 series" in page.text_content("#found")
    assert cells(page, "numbers")[0][:2] == ["2024-01-01", "4,501,500"]
    page.fill("#find", "2950/cafe")
    assert [row[:2] for row in cells(page, "figures")] == [["Café 2950", "8,850"]]
    assert page.text_content("#fan-title") == "Café 2950 · c0"
    assert [(row[0], row[1], row[4]) for row in cells(page, "numbers")][2] == ("2024-01-03", "2,950", "2,950")
    page.fill("#find", "café 29")
    assert cells(page, "figures")[0][:2] == ["Café 29", "87.0"] and "no room" in page.text_content("#found")
    page.click("#figures button")
    assert page.text_content("#fan-title") == "Café 2999 · c0"
    page.fill("#find", "onerror")
    assert cells(page, "figures")[0][0] == MARKUP and page.locator("img[onerror]").count() == 0
    page.fill("#find", "tea")
    assert not cells(page, "figures") and page.text_content("#found") == "0 found."
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


@pytest.mark.system
def test_a_report_finds_an_item_and_lists_what_happened(show, backtest):
    page = show(ssol.write_report, backtest)
    page.fill("#find", "BOLD")
    page.select_option("#channel", index=1)
    assert page.text_content("#fan-title") == f"{MARKUP} · {MARKUP}"
    listed = [float(row[1]) for row in cells(page, "numbers")]
    assert listed == pytest.approx(backtest.fans[-1].actual[-6:, 1], abs=0.006)


def test_a_notebook_shows_a_picture_and_figures_with_names_as_text(model, backtest):
    gappy = pd.DataFrame({MARKUP: np.where(np.arange(80) % 20 == 9, np.nan, np.arange(80.0))})
    filled = Fitting(gappy, task="impute", lookback=16, quiet=True).model.impute(gappy, samples=4)
    shown = [
        (result_of(np.full((4, 6, 1), 1000.0), [MARKUP]), ">6,000<"),
        (filled, ">5.0%<"),
        (backtest, f">{backtest.models['ssol']['coverage']:.0%}<"),
        (ssol.Backtest.from_json(backtest.to_json()), "Scaled CRPS"),
        (model, ">every hour, in Asia/Tokyo<"),
    ]
    for thing, figure in shown:
        html = thing._repr_html_()
        assert figure in html and "&lt;b&gt;bold" in html and html.count("<img") == 1
        assert base64.b64decode(re.search(r"base64,([^\"]+)", html)[1]).startswith(b"\x89PNG")


@pytest.mark.system
def test_an_axis_writes_large_numbers_out(show):
    paths = np.linspace(20_000, 90_000, 20)[:, None, None].repeat(6, 1)
    page = show(write_result_page, result_of(paths))
    ticks = page.locator("#fan .ytick text").all_text_contents()
    assert "80,000" in ticks and not any("e" in tick for tick in ticks)


@pytest.mark.system
def test_an_imputation_has_a_page(show):
    data = pd.DataFrame({"level": np.random.default_rng(0).random(2000), "dead": np.nan})
    data.loc[1700:1704, "level"] = np.nan
    result = Fitting(data, task="impute", lookback=16, quiet=True).model.impute(data, samples=20)
    page = show(write_result_page, result)
    assert page.text_content("h1") == "5 missing values filled"
    page.select_option("#origin", index=1)
    assert page.evaluate(TRACE, "Observed")["y"][200:205] == [None] * 5
    assert page.evaluate(TRACE, "Median")["y"][200:205] == pytest.approx(
        result.quantiles(0.5)[0, 1700:1705, 0], abs=1e-5
    )
