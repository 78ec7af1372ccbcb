import argparse
import dataclasses
import json
import subprocess
import sys

import pytest

from ssol.cli.flags import add_reading_arguments, reading_keywords
from ssol.cli.main import main
from ssol.tables import ReadOptions


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("Tag;\x1b[2Jlast;Ort\n13.01.2024;1,5;A\n14.01.2024;-200;A\n16.01.2024;4,5;A\n")
    return str(path)


def test_the_summary_is_safe_for_a_terminal(data, capsys):
    assert main(["inspect", data]) == 0
    out = capsys.readouterr().out
    assert out.startswith("4 rows × 1 channel, every day, from 2024-01-13")
    assert "\x1b" not in out and "\\x1b[2Jlast" in out and "Left out as text: 'Ort'" in out


def test_json_and_the_cleaned_table(data, tmp_path, capsys):
    out = tmp_path / "clean.csv"
    assert main(["inspect", data, "--json", "--missing=-200", "--out", str(out)]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["format"], summary["rows"], summary["freq"], summary["missing"]) == (1, 4, "D", 2)
    assert summary["columns"]["\x1b[2Jlast"] == {"values": 2, "missing": 2, "min": 1.5, "mean": 3, "max": 4.5}
    assert out.read_text().splitlines()[1:] == ["2024-01-13,1.5", "2024-01-14,", "2024-01-15,", "2024-01-16,4.5"]


def test_bad_input_exits_2_with_one_line(data, capsys):
    for arguments in ([data + "x"], [data, "--out", data], [data, "--time", "x"], [data, "--freq", "x"]):
        assert main(["inspect", *arguments]) == 2
        out, error = capsys.readouterr()
        assert not out and error.startswith("ssol: ") and error.count("\n") == 1


def test_every_option_has_a_flag():
    parser = argparse.ArgumentParser()
    add_reading_arguments(parser)
    assert set(vars(parser.parse_args([]))) == {field.name for field in dataclasses.fields(ReadOptions)}
    assert reading_keywords(parser.parse_args(["--date-order", "dmy"])) == {"date_order": "dmy"}


def test_standard_input_without_torch():
    code = "import sys; from ssol.cli.main import main; main(['inspect', '-']); sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], input=b"t,x\n2024-01,1\n2024-02,5\n", capture_output=True)
    assert done.returncode == 0 and b"every month" in done.stdout
