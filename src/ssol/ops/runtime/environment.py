"""What must hold before DVC, Prefect or MLflow is imported: they are installed, and they send nothing home."""

import os
from importlib.util import find_spec

from ssol.errors import SettingError

TELEMETRY_OFF = {
    "DVC_NO_ANALYTICS": "1",
    "DO_NOT_TRACK": "true",  # MLflow ignores "1"
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


def switch_telemetry_off() -> None:
    """For this process and its children. A variable that the user has set keeps its value."""
    for name, value in TELEMETRY_OFF.items():
        os.environ.setdefault(name, value)


def require(*modules: str, extra: str = "pipeline") -> None:
    """Call before importing these modules, which the named extra installs."""
    switch_telemetry_off()
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise SettingError(f"This needs {' and '.join(missing)}; install it with: pip install 'ssol[{extra}]'.")
