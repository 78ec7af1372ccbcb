"""A feed's versions in MLflow's registry. Moving the alias `champion` is the one step that changes what serves."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ssol.errors import ModelError, SettingError, SsolError
from ssol.messages import log, printable, quoted
from ssol.model.model import Model
from ssol.ops.retraining.contest import Champion, Lineage, unpack
from ssol.ops.runtime import require
from ssol.ops.tracking import DATABASE, Store, TrackedRun

FORMAT_VERSION = 1
CHAMPION = "champion"
ARTIFACT = "model"
_LINEAGE, _REPLACED = "ssol.lineage", "ssol.replaced"
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # the second is how MLflow reports an absent alias


def to_tag(content: Any) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **asdict(content)})


def from_tag(text: str) -> dict[str, Any]:
    content = json.loads(text)
    if content.pop("format_version") > FORMAT_VERSION:
        raise ModelError("A newer ssol has retrained this feed; upgrade ssol.")
    return content


@contextmanager
def mlflow_errors() -> Iterator[None]:
    """Turn whatever MLflow raises into one sentence."""
    require("mlflow")
    # By default a server that is down delays every call for four minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    from mlflow.exceptions import MlflowException
    from requests import RequestException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, RequestException, SQLAlchemyError) as error:
        places = {"MLFLOW_TRACKING_URI": os.environ.get("MLFLOW_TRACKING_URI") or DATABASE}
        if registry := os.environ.get("MLFLOW_REGISTRY_URI"):
            places["MLFLOW_REGISTRY_URI"] = registry
        cause = "it does not answer" if "Max retries exceeded" in str(error) else " ".join(str(error).split())[:300]
        where, variables = " or ".join(places.values()), " and ".join(places)
        message = f"Cannot use MLflow at {where} ({cause}); start or mend it, or check {variables}."
        raise SsolError(printable(re.sub(r"://[^/\s]*@", "://", message))) from None


def open_store(*, create: bool) -> Store:
    if not create and not os.environ.get("MLFLOW_TRACKING_URI") and not Path(DATABASE).is_file():
        raise ModelError(
            f"There is no {DATABASE} in this folder; go to where `ssol retrain` ran, or set MLFLOW_TRACKING_URI."
        )
    try:
        return Store()
    except OSError as error:
        raise SettingError(
            f"Cannot open MLflow's store at {printable(error.filename)}: {error.strerror}; "
            "run in a folder that can be written, or check MLFLOW_TRACKING_URI."
        ) from None


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    lineage: Lineage
    replaced: int | None
    """The champion that this version took over from."""

    @classmethod
    def of(cls, found: Any) -> "Version":
        lineage = Lineage(**from_tag(found.tags[_LINEAGE])) if _LINEAGE in found.tags else Lineage()
        return cls(int(found.version), found.run_id, lineage, int(found.tags.get(_REPLACED, 0)) or None)


class Registry:
    def __init__(self, store: Store, name: str) -> None:
        self.client, self.name = store.registry(), name
        # Versions from before the variable was set, or heeded, must not give way to a first model with no contest.
        if self.client is not store.client and self.find() is None:
            separate, self.client = self.client, store.client
            if self.find() is None:
                self.client = separate
            else:
                log.warning(
                    "%s has its champion in the tracking store, so MLFLOW_REGISTRY_URI is not used for it; "
                    "to move there, delete the registered model in the tracking store.",
                    quoted(name),
                )

    def find(self, which: int | str = CHAMPION) -> Version | None:
        """The version with this number or alias."""
        from mlflow.exceptions import MlflowException

        try:
            if isinstance(which, int):
                return Version.of(self.client.get_model_version(self.name, str(which)))
            return Version.of(self.client.get_model_version_by_alias(self.name, which))
        except MlflowException as error:
            if error.error_code in _ABSENT:
                return None
            raise

    def require(self, which: int | str = CHAMPION) -> Version:
        version = self.find(which)
        if version is None:
            what = f"version {which}" if isinstance(which, int) else f"version called {quoted(which)}"
            raise ModelError(f"MLflow has no {what} of {quoted(self.name)}; check the name, or run `ssol retrain`.")
        return version

    def open(self, version: Version, device: str = "cpu") -> Champion:
        """Loads weights and settings only, never the code that is stored beside them."""
        files = TrackedRun(self.client, version.run_id).files(f"{ARTIFACT}/data/model") if version.run_id else {}
        if not files:
            raise ModelError(
                f"Version {version.number} of {quoted(self.name)} has no files of an ssol model; "
                "put MLflow's artifacts back where they were written, or choose another version."
            )
        try:
            return Champion(files, unpack(files, device), version.lineage)
        except ModelError as error:
            where = f"version {version.number} of {quoted(self.name)}"
            raise ModelError(re.sub(r"at \S*ssol-\w+", lambda _: f"in {where}", str(error))) from None

    def register(self, run: TrackedRun, folder: Path, lineage: Lineage) -> Version:
        """Add the MLflow model in `folder` as the next version. Nothing serves it yet."""
        from mlflow.exceptions import MlflowException

        self.client.log_artifacts(run.id, str(folder), ARTIFACT)
        try:
            self.client.create_registered_model(self.name, description="Retrained by ssol.")
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        source = f"{self.client.get_run(run.id).info.artifact_uri}/{ARTIFACT}"
        return Version.of(self.client.create_model_version(self.name, source, run.id, {_LINEAGE: to_tag(lineage)}))

    def promote(self, version: Version, over: Version | None) -> None:
        """The lock of a feed does not reach other machines, so the champion must still be the one that was beaten."""
        now = self.find()
        if (now and now.number) != (over and over.number):
            raise SsolError(f"The champion of {quoted(self.name)} was changed during this run; run again.")
        if over is not None:
            self.client.set_model_version_tag(self.name, str(version.number), _REPLACED, str(over.number))
        self.point_at(version)

    def point_at(self, version: Version | None) -> None:
        if version is None:
            self.client.delete_registered_model_alias(self.name, CHAMPION)
        else:
            self.client.set_registered_model_alias(self.name, CHAMPION, str(version.number))

    def set_lineage(self, version: Version, lineage: Lineage) -> None:
        self.client.set_model_version_tag(self.name, str(version.number), _LINEAGE, to_tag(lineage))


def load_registered(uri: str, device: str = "auto") -> Model:
    """The model at `models:/NAME@ALIAS`, `models:/NAME/NUMBER` or `models:/NAME/latest`."""
    parts = re.fullmatch(r"models:/([^/@:]+)(?:@([\w\-]+)|/(latest)|/([0-9]{1,9}))", uri)
    if parts is None:
        raise ModelError(f"Cannot read {quoted(uri)} as a model; give models:/NAME@champion or models:/NAME/VERSION.")
    with mlflow_errors():
        registry = Registry(open_store(create=False), parts[1])
        return registry.open(registry.require(parts[2] or parts[3] or int(parts[4])), device).model
