import numpy as np
import pytest

import ssol
from pipeline.panels import panel_of_array
from ssol.ops import runtime
from ssol.ops.tracking import Store, flattened, safe_key


@pytest.fixture(autouse=True)
def no_store_of_the_user(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="module")
def root(tmp_path_factory, empty_store):
    return empty_store(tmp_path_factory.mktemp("store"))


def test_a_missing_tool_names_the_extra():
    with pytest.raises(ssol.SettingError, match=r"needs no_such_tool; .*ssol\[pipeline\]"):
        runtime.require("json", "no_such_tool")


def test_telemetry_goes_off_unless_the_user_chose(monkeypatch):
    monkeypatch.setattr(runtime.os, "environ", {"DO_NOT_TRACK": "false"})
    runtime.switch_telemetry_off()
    assert runtime.os.environ == runtime.TELEMETRY_OFF | {"DO_NOT_TRACK": "false"}


@pytest.mark.parametrize("name", ["CO(GT)", "", ".", "..", "../up", "/a", "a//b", "a/./b", "a/", "µg/m³", "x" * 400])
def test_mlflow_accepts_every_safe_key(name):
    from mlflow.utils.validation import _validate_metric_name

    _validate_metric_name(safe_key(name))
    assert 0 < len(safe_key(name)) <= 250


def test_names_that_would_fall_together_stay_apart():
    assert flattened({"mae": {"a(1)": 1, "a[1]": 2}, "b": 3}) == {"mae.a_1_": 1, "mae.a_1__2": 2, "b": 3}


def test_a_model_is_logged_with_settings_curves_and_folder(root, tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 2))
    model = ssol.fit(panel_of_array(values, "ab"), 4, lookback=8, recipe="scored", effort=0.01, quiet=True)
    model.save(tmp_path / "m")
    store = Store(root)
    with store.run("trials", "first", {"data": "noise"}) as run:
        run.log_model(model)
        store.client.log_artifacts(run.id, str(tmp_path / "m"), "model")
        run.log_scores({"mae": {"CO(GT)": 0.5, "empty": float("nan")}})
    logged = store.client.get_run(run.id)
    assert (logged.info.status, logged.info.run_name, logged.data.tags["data"]) == ("FINISHED", "first", "noise")
    assert logged.data.params["denoiser.basis"] == model.settings.denoiser.basis
    assert logged.data.metrics["mae.CO_GT_"] == 0.5 and "mae.empty" not in logged.data.metrics
    curve = store.client.get_metric_history(run.id, "denoiser/training_loss")
    assert [point.value for point in curve] == [check.training_loss for check in model.record.curves["denoiser"]] != []
    assert ssol.load(root / "mlruns" / "trials" / run.id / "artifacts" / "model").horizon == 4


def test_a_run_that_raises_is_marked_failed(root):
    store = Store(root)
    with pytest.raises(ZeroDivisionError), store.run("trials", "broken") as run:
        raise ZeroDivisionError
    assert store.client.get_run(run.id).info.status == "FAILED"


def test_a_deleted_experiment_is_brought_back(root):
    store = Store(root)
    store.client.delete_experiment(deleted := store.experiment("binned"))
    with store.run("binned", "again") as run:
        assert store.client.get_run(run.id).info.experiment_id == deleted


def test_the_users_store_is_honoured(root, tmp_path, monkeypatch):
    made = Store(root).experiment("theirs")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{root}/mlflow.db")
    assert Store(tmp_path).experiment("theirs") == made
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "direct"),
    [
        ({}, None),
        ({"HTTP_PROXY": "http://127.0.0.1:9"}, "127.0.0.1,localhost,::1"),
        ({"all_proxy": "http://127.0.0.1:9", "NO_PROXY": ".corp, localhost"}, ".corp,localhost,127.0.0.1,::1"),
        ({"http_proxy": "http://127.0.0.1:9", "no_proxy": "*"}, "*"),
    ],
)
def test_loopback_joins_the_users_exceptions_to_a_proxy(given, direct, monkeypatch):
    monkeypatch.setattr(runtime.os, "environ", dict(given))
    runtime.require()
    assert runtime.os.environ.get("no_proxy") == direct
