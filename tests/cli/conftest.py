import io
import shlex
import shutil

import pytest

from docs.sample_tables import write_sample_tables
from ssol.cli.main import main


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """The sample tables, with a model to forecast, one with a known column and ids, and one to fill gaps."""
    folder = tmp_path_factory.mktemp("samples")
    write_sample_tables(folder, days=12)
    for table, model, flags in (
        ("my.csv", "model", "--horizon 6h --lookback 24"),
        ("sites.csv", "sites", "--horizon 6 --lookback 24 --id site --known price"),
        ("data.csv", "filler", "--task impute --lookback 16"),
    ):
        assert main(["fit", str(folder / table), "--out", str(folder / model), "--effort=0.01", *flags.split()]) == 0
    return folder


@pytest.fixture
def ssol(samples, tmp_path, monkeypatch, capsys):
    """Runs a command line in a copy of the samples, and returns its standard output and error."""
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


@pytest.fixture
def no_training(samples, monkeypatch):
    monkeypatch.setattr("ssol.model.fitting.Fitting.run", lambda *_: pytest.fail("Training began."))
