"""The MLflow model, through the code that MLflow's server runs for each request."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from mlflow import pyfunc
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import init, invocations

import ssol
from ssol.ops.retraining.feeds import take_snapshot
from ssol.ops.serving import save_mlflow_model
from tests.ops.support import FIRST, feed_in, table


@pytest.fixture(scope="module", autouse=True)
def own_import_path():
    """Loading an MLflow model puts its code first on the path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend("")
        yield


def bundled(folder, content, **reading):
    panel = take_snapshot(feed_in(folder, content=content, **reading)).panel
    model = ssol.fit(panel, horizon=24, effort=0, quiet=True, **reading)
    save_mlflow_model(model, panel, folder / "model")
    return model, pyfunc.load_model(str(folder / "model"), suppress_warnings=True), folder / "model"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return bundled(tmp_path_factory.mktemp("served"), FIRST)


def post(loaded, body, kind="application/json"):
    answer = invocations(body, kind, loaded, loaded.metadata.get_input_schema())
    return pd.DataFrame(json.loads(answer.response)["predictions"])


def request(frame, **params):
    return json.dumps(
        {"dataframe_split": json.loads(frame.to_json(orient="split", date_format="iso")), "params": params}
    )


def test_the_model_has_a_signature_an_example_and_no_pickle(served):
    _, loaded, folder = served
    assert loaded.metadata.get_input_schema().required_input_names() == ["load", "CO(GT)"]
    assert len(post(loaded, (folder / "serving_input_example.json").read_text())) == 48
    assert "pickle" not in (folder / "MLmodel").read_text()
    stored = [path for path in folder.rglob("*") if path.is_file() and not path.is_relative_to(folder / "code")]
    assert {path.suffix for path in stored} == {"", ".json", ".safetensors", ".txt", ".yaml"}
    assert "ssol" not in (folder / "requirements.txt").read_text() and (folder / "code/ssol/ops/serving.py").exists()


def test_loading_makes_a_forecast_so_that_no_request_waits_for_compiling(served, monkeypatch):
    made, forecast = [], ssol.Model.forecast
    monkeypatch.setattr(
        ssol.Model, "forecast", lambda *given, **named: made.append(r := forecast(*given, **named)) or r
    )
    pyfunc.load_model(str(served[2]), suppress_warnings=True)
    assert [result.paths.shape for result in made] == [(100, 24, 2)]


def test_the_answer_is_the_librarys_forecast(served):
    model, loaded, _ = served
    history = table(FIRST + 5)
    history.loc[FIRST, "load"] = np.nan
    expected = model.forecast(history, samples=20, seed=4, quantiles=[0.1]).to_frame()
    for frame in (history, history.rename(columns={"time": "timestamp"}).assign(other="x")):
        answer = post(loaded, request(frame, samples=20, seed=4, quantiles="0.1"))
        pd.testing.assert_frame_equal(answer.astype({"timestamp": "M8[us]"}), expected)
    as_csv = post(loaded, history.to_csv(index=False), "text/csv")
    assert as_csv.equals(post(loaded, request(history))) and not as_csv.equals(post(loaded, request(history, seed=1)))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: "{", "valid JSON"),
        (lambda: request(table(FIRST).drop(columns="load")), "missing inputs ['load']"),
        (lambda: request(table(FIRST).drop(columns="time")), "has no time"),
        (lambda: request(table(FIRST).assign(load="high")), "load"),
        (lambda: request(table(FIRST)[:0]), "no rows"),
        (lambda: request(table(2)), "has 2 rows"),
        (lambda: request(table(FIRST, freq="D")), "every day"),
        (lambda: request(table(FIRST), samples=0), "number of samples"),
        (lambda: request(table(FIRST), seed=-1), "seed"),
        (lambda: request(table(FIRST), quantiles="2"), "quantiles"),
        (lambda: request(table(100_001)), "too large"),
        (lambda: request(table(100_500).query("index % 1000 < 100 or index > 100_400")), "too large"),
        (lambda: request(table(FIRST), quantiles=",".join(map(str, np.linspace(0.1, 0.9, 50_000)))), "too large"),
    ],
)
def test_a_bad_request_gets_400_and_its_cause(served, body, cause):
    with pytest.raises(MlflowException) as raised:
        post(served[1], body())
    assert raised.value.get_http_status_code() == 400 and cause in raised.value.message


def test_items_known_columns_and_a_zone(tmp_path):
    rows = table(324).assign(price=np.arange(324) % 5, day=["work", "work", "rest"] * 108)
    rows.loc[300:, ["load", "CO(GT)"]] = np.nan
    rows["time"] = rows.time.dt.strftime("%d.%m.%Y %H:%M")
    sites = pd.concat([rows.assign(site=name) for name in ("007", "=b")])
    reading = {"id": "site", "known": "price,day", "timezone": "Europe/Berlin", "time_format": "%d.%m.%Y %H:%M"}
    _, loaded, folder = bundled(tmp_path, sites, **reading)
    assert len(post(loaded, (folder / "serving_input_example.json").read_text())) == 48
    answer = post(loaded, sites.to_csv(index=False), "text/csv")
    assert (list(answer.item_id.unique()), answer.timestamp[0]) == (["007", "=b"], "2024-01-13T12:00:00+01:00")
    ended = sites.reset_index(drop=True)
    ended.loc[1:323, ["load", "CO(GT)"]] = np.nan
    assert "Item '007' is not forecast" in post(loaded, ended.to_csv(index=False), "text/csv").warnings[0]
    many = pd.concat([rows.assign(site=str(number)) for number in range(5)])
    with pytest.raises(MlflowException, match="paths would hold 24,000,000"):
        post(loaded, request(many, samples=100_000))


def test_attributes_are_in_the_example_and_may_be_left_out(tmp_path):
    sites = pd.concat([table(300).assign(site=name, kind=name * 2, area=len(name)) for name in ("a", "bc")])
    _, loaded, folder = bundled(tmp_path, sites, id="site", static="kind,area")
    example = (folder / "serving_input_example.json").read_text()
    assert {"kind", "area"} <= {*json.loads(example)["dataframe_split"]["columns"]} and len(post(loaded, example)) == 48
    tables = (sites, sites.drop(columns=["kind", "area"]))
    pd.testing.assert_frame_equal(*(post(loaded, one.to_csv(index=False), "text/csv") for one in tables))


def test_the_caller_is_told_what_the_reader_warned_of(served):
    one = table(FIRST)
    assert "warnings" not in post(served[1], one.to_csv(index=False), "text/csv")
    coded = one.assign(load=one.load.where(one.index % 50 > 0, -9999))
    first, *others = post(served[1], coded.to_csv(index=False), "text/csv").warnings
    assert "-9999" in first and "was taken as a gap" in first and set(others) == {""}


def test_sites_whose_id_column_the_model_lacks_are_not_averaged(served):
    one = table(FIRST)
    two = pd.concat([one.assign(site="a"), one.assign(site="b", load=one.load + 400)])
    with pytest.raises(MlflowException, match="Rows with different values share 672 times"):
        post(served[1], two.to_csv(index=False), "text/csv")


def test_the_caller_is_told_of_a_short_history(served):
    assert "The history is short, with 10 rows" in post(served[1], request(table(10))).warnings[0]


def test_numbered_rows_need_no_warning(tmp_path):
    rows = table(200).drop(columns="time")
    assert "warnings" not in post(bundled(tmp_path, rows)[1], request(rows))


def test_what_mlflow_answers_before_ssol_is_called_is_as_the_manual_says(served):
    from fastapi.testclient import TestClient

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())  # the server marks its process
        client = TestClient(init(served[1]), raise_server_exceptions=False)

    def answer(body, kind):
        return client.post("/invocations", content=body, headers={"Content-Type": kind})

    assert answer("[" * 100_000, "application/json").status_code == 500
    assert (empty := answer("", "text/csv")).status_code == 400 and "stack_trace" in empty.json()
    assert answer(table(FIRST).to_csv(index=False), "text/csv").status_code == 200


def test_a_model_with_a_gap_answers_for_the_steps_after_it(tmp_path):
    whole = table(FIRST + 38).assign(most=45.0, tariff=lambda rows: np.where(rows.time.dt.hour < 8, "low", "high"))
    whole.loc[FIRST:, ["load", "CO(GT)"]] = np.nan
    posted = whole.drop(range(FIRST, FIRST + 14))
    _, loaded, folder = bundled(tmp_path, posted, gap=14, known="most,tariff", bounds={"load": "0:most"})
    for body in (request(posted), (folder / "serving_input_example.json").read_text()):
        answer = post(loaded, body).query("channel == 'load'")
        assert pd.to_datetime(answer.timestamp).tolist() == whole.time[-24:].tolist() and answer["0.95"].max() == 45


def test_a_served_model_reads_the_times_out_of_stock(tmp_path):
    shelf = table(300).assign(out=0)
    _, loaded, folder = bundled(tmp_path, shelf, out_of_stock="out")
    assert len(post(loaded, (folder / "serving_input_example.json").read_text()))
    is_out = shelf.index >= 290
    tables = (shelf.assign(out=is_out * 1, load=shelf.load.mask(is_out, sold)) for sold in (0, np.nan))
    pd.testing.assert_frame_equal(*(post(loaded, one.to_csv(index=False), "text/csv") for one in tables))
