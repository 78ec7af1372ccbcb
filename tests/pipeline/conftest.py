import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from pipeline.workspace import STUDIES, lay_out, only

SMALL = {"width": 16, "layers": 1}


def toy_values(rows=900, channels=3):
    hours = np.arange(rows)[:, None]
    noise = np.random.default_rng(0).normal(size=(rows, channels))
    return (10 + 3 * np.sin(2 * np.pi * hours / 24 + np.arange(channels)) + 0.3 * noise).round(3)


@pytest.fixture(scope="session")
def bare_file():
    """As Electricity, Solar and Traffic are published: gzip, commas, no header and no dates."""
    return gzip.compress(pd.DataFrame(toy_values()).to_csv(header=False, index=False).encode(), mtime=0)


@pytest.fixture(scope="session")
def toy_params(bare_file):
    """Makes the changes to params.yaml by which every study but the peers runs, briefly, on a table."""

    def changes(address):
        return {
            "enabled": only(["Toy"], **{study: ["Toy"] for study in STUDIES if study != "peers"}),
            "budget": "tiny",
            "budgets": {
                "tiny": {
                    **{study: {"effort": 0.01} for study in ("forecast", "ablation")},
                    **dict.fromkeys(("imputation", "baseline", "reference", "peer"), 0.01),
                    "windows": {"headline": "all", "compared": 12},
                }
            },
            "lookback": 48,
            "horizon": 24,
            "other_horizons": [32],
            "scoring": {"samples": 20},
            "recipes": {recipe: {"denoiser": SMALL} for recipe in ("default", "paper", "scored")},
            "ablation": {"horizon": 24, "seeds": [0, 1]},
            "checks": {"samples": [1, 20], "sigma_max": [80, 2], "seeds": [0, 1]},
            "references": {"models": ["nsdiff"], "horizons": [24], "timed_horizons": [24]},
            "imputation": {"window": 24, "least_fills": 20},
            "datasets": {
                "Toy": {
                    "source": {"address": str(address), "sha256": hashlib.sha256(bare_file).hexdigest()},
                    "split": {"format": "bare", "start": "2020-01-06", "step": "h", "ends": [600, 720, 860]},
                }
            },
            "device": "cpu",
            "download": {"attempts": 1},
        }

    return changes


@pytest.fixture
def project(tmp_path, monkeypatch, bare_file, toy_params):
    """The working folder is a copy of the pipeline, set up for the toy table."""
    (tmp_path / "toy.txt.gz").write_bytes(bare_file)
    lay_out(tmp_path, toy_params("toy.txt.gz"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def nothing_of_the_user(monkeypatch):
    for name in ("SSOL_DATA_MIRROR", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


class Publisher(ThreadingHTTPServer):
    """Serves `answers[path]` in turn, the last one for ever: bytes, a status, or a function of the handler."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.asked, self.url = {}, [], f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers.get(self.path, [404])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if isinstance(answer, int):
            self.send_error(answer)
        elif isinstance(answer, bytes):
            self.send(answer, len(answer))
        else:
            answer(self)

    def send(self, content, promised):
        self.send_response(200)
        if promised is not None:
            self.send_header("Content-Length", str(promised))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def _publisher():
    with Publisher() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def publisher(_publisher):
    _publisher.answers.clear()
    _publisher.asked.clear()
    return _publisher
