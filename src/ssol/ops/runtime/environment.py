"""What must be so before DVC, Prefect or MLflow is used: they are installed, send nothing home, and reach loopback."""

import os
from importlib.util import find_spec
from urllib.request import getproxies_environment

from ssol.errors import SettingError

TELEMETRY_OFF = {
    "DVC_NO_ANALYTICS": "1",
    "DO_NOT_TRACK": "true",  # MLflow ignores "1"
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def switch_telemetry_off() -> None:
    """For this process and its children. A variable that the user has set keeps its value."""
    for name, value in TELEMETRY_OFF.items():
        os.environ.setdefault(name, value)


def keep_loopback_direct() -> None:
    """A proxy would take 127.0.0.1 for itself. For this process and its children, beside the user's own exceptions."""
    proxies = getproxies_environment()
    direct = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if proxies and direct != ["*"]:
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(dict.fromkeys([*direct, *_LOOPBACK_NAMES]))


def require(*modules: str, extra: str = "pipeline") -> None:
    """Call before importing these modules, which the named extra installs."""
    switch_telemetry_off()
    keep_loopback_direct()
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise SettingError(f"This needs {' and '.join(missing)}; install it with: pip install 'ssol[{extra}]'.")
