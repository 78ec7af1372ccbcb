"""Databases that take seconds to create, made once."""

import shutil

import pytest

from ssol.ops.tracking import DATABASE, Store


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Puts an MLflow database with no runs in a folder, and returns the folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        made = Store(tmp_path_factory.mktemp("template")).root / DATABASE

    def put_in(folder):
        folder.mkdir(exist_ok=True)
        shutil.copy(made, folder)
        return folder

    return put_in


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    """For one server after another."""
    return tmp_path_factory.mktemp("prefect")
