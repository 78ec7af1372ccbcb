import gc
import os
import signal
from tempfile import TemporaryDirectory

# Set before any of these tools is imported; subprocesses inherit them.
os.environ.update(
    DVC_NO_ANALYTICS="1",
    DO_NOT_TRACK="true",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)
# Groups of tests run side by side, and none may share Prefect's database, with another or with the user.
_PREFECT_HOME = TemporaryDirectory(prefix="prefect-", ignore_cleanup_errors=True)
os.environ["PREFECT_HOME"] = _PREFECT_HOME.name
# A make that a test starts must not hold its output back, as the one that runs the groups does.
os.environ.pop("MAKEFLAGS", None)
# Tests run two at a time, and on models this small a second thread gains nothing.
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(50_000)  # at the usual 700, collecting takes a third of the time of the imports
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """Packed files hold the time of their making, and parallel workers must agree on every test's name."""
    return argname if isinstance(val, bytes) else None
