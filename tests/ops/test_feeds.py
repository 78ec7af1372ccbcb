import os
import shutil
import subprocess
from pathlib import Path

import pytest

import ssol
from ssol.cli.feeds import chosen_feeds
from ssol.cli.flags import build_parser
from ssol.cli.main import main
from ssol.ops.retraining.feeds import Feed, read_feeds
from ssol.ops.running import check_address

ROOT = Path(__file__).parents[2]
PARAMS = """
other: {section: 1}
feeds:
  load: {data: in/load.csv, horizon: 24, holidays: NO, bounds: 1:30, missing: -200, seed: 3}
  2024: {data: sales.csv, horizon: 2d, min-unseen: 30d, out: sales.parquet, cron: "0 5 * * 1"}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("params.yaml").write_text(PARAMS)


def test_feeds_are_read_with_paths_from_their_file(tmp_path):
    Path("sub").mkdir()
    load, sales = read_feeds(Path("params.yaml").rename("sub/feeds.yaml"), {})
    assert (load.data, load.out) == (str(tmp_path / "sub/in/load.csv"), str(tmp_path / "sub/forecasts/load.csv"))
    assert (load.fitting, load.reading) == ({"holidays": "NO", "bounds": "1:30"}, {"missing": ["-200"]})
    assert (sales.name, sales.min_unseen, sales.cron) == ("2024", "30d", "0 5 * * 1")
    assert all(Feed.of(feed.name, feed.settings(), "/elsewhere") == feed for feed in (load, sales))


def test_only_flags_that_were_given_replace_listed_settings():
    def chosen(*words):
        return chosen_feeds(build_parser().parse_args(["retrain", *words]))

    assert [(feed.seed, feed.samples) for feed in chosen("--samples", "7")] == [(3, 7), (0, 7)]
    assert [(feed.name, feed.seed) for feed in chosen("--name", "load", "--seed", "0")] == [("load", 0)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("feeds:", "lists no feeds"),
        ("feeds: [a, b]", "lists no feeds"),
        ("feeds: {a: [", "is not YAML"),
        ("feeds: {a: {data: a.csv, horizon: 1}, a: {}}", "duplicate key"),
        ("feeds: {a: a.csv}", "'a' .* no settings"),
        ("feeds: {a: {data: a.csv}}", "no horizon"),
        ("feeds: {a: {data: 3, horizon: 1}}", "data is '3'"),
        ("feeds: {a: {data: a.csv, horizon: 1, horizn: 2}}", "no setting 'horizn'"),
        ("feeds: {a: {data: a.csv, horizon: 1, effort: much}}", "effort is 'much'"),
        ("feeds: {../a: {data: a.csv, horizon: 1}}", "Cannot name a feed"),
        ("feeds: {a: {data: a.csv, horizon: 1, out: b.csv}, b: {data: b.csv, horizon: 1}}", "would write over"),
        ("feeds: {a: &a {data: a.csv, horizon: 1, out: o.csv}, b: *a}", "would write over"),
    ],
)
def test_a_bad_list_of_feeds_is_refused(content, cause):
    Path("params.yaml").write_text(content)
    with pytest.raises(ssol.InputError, match=cause):
        read_feeds("params.yaml", {})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("retrain a.csv --horizon 24", "no name"),
        ("retrain a.csv --name a", "no horizon"),
        ("retrain - --name a --horizon 24", "standard input"),
        ("retrain a.csv --name a@b --horizon 24", "Cannot name"),
        ("retrain --name absent", "lists no feed 'absent'"),
        ("retrain --retries -1", "--retries"),
        ("rollback a", "no mlflow.db"),
        ("schedule absent.csv --name a --horizon 24 --cron @daily", "no file"),
        ("schedule params.yaml --name a --horizon 24", "no schedule"),
        ("schedule params.yaml --name a --horizon 24 --cron nightly", "as a schedule"),
        ("schedule params.yaml --name a --horizon 24 --cron @daily --cron-timezone Mars/Tharsis", "no time zone"),
        ("schedule --cron @daily --repro", "no dvc.yaml"),
        ("forecast params.yaml --model models:/a", "Cannot read 'models:/a'"),
    ],
)
def test_bad_commands_end_before_any_server_starts(words, cause, capsys, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert main(words.split()) == 2
    assert cause in capsys.readouterr().err
    assert not Path("mlflow.db").exists()


def test_distant_workers_need_a_prefect_server_that_they_can_reach():
    for address in ("tcp://127.0.0.1:8786", "localhost:8786", "tls://[::1]:8786"):
        check_address(address, None)
    with pytest.raises(ssol.SettingError, match="PREFECT_API_URL"):
        check_address("tcp://scheduler.invalid:8786", None)


def through_make(*words):
    """The arguments that reach `ssol`, which here only prints them."""
    stand_in = Path(".venv/bin/ssol")
    stand_in.parent.mkdir(parents=True, exist_ok=True)
    stand_in.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"\n")
    stand_in.chmod(0o755)
    command = ["make", "-s", "-f", ROOT / "Makefile", "-o", ".venv/.ready", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env={"PATH": os.environ["PATH"]})
    return done.stdout.split("\0")[:-1]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    "value", ["a b.csv", 'it\'s "x"; touch ran', "$(shell touch ran)", "`touch ran`$HOME", "-*#%\\,)", "a\ntouch ran"]
)
def test_make_hands_text_over_as_it_is(value):
    given = through_make("retrain", f"DATA={value}", f"NAME={value}", "HORIZON=24")
    assert given == ["retrain", "--horizon=24", f"--name={value}", "--", value]
    given = through_make("schedule", "CRON=0 3 * * *", f"TIMEZONE={value}")
    assert given == ["schedule", "--cron=0 3 * * *", f"--cron-timezone={value}"]
    assert not Path("ran").exists()
