"""Fits whose folders of checkpoints a release named. Run with that release, this records what it hashed of each."""

import hashlib
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

from ssol.model.fitting import Fitting

FIXTURES = Path(__file__).parent / "fixtures"
TABLE, SHOPS = FIXTURES / "0.1.0" / "table.csv", FIXTURES / "0.1.0" / "shops.csv"
FITS = {
    "paper": (TABLE, {"horizon": 6, "recipe": "paper"}),
    "impute": (TABLE, {"task": "impute"}),
    "shops": (SHOPS, {"horizon": 7, "known": "offer", "holidays": "DE"}),
}


def begun(name, checkpoints=None):
    table, options = FITS[name]
    return Fitting(table, **options, device="cpu", checkpoints=checkpoints)


def hashed_description(name):
    with mock.patch("hashlib.sha256", wraps=hashlib.sha256) as sha256, tempfile.TemporaryDirectory() as folder:
        begun(name, folder)
    return sha256.call_args.args[0].decode()


if __name__ == "__main__":
    described = {name: hashed_description(name) for name in FITS}
    (FIXTURES / sys.argv[1] / "unfinished.json").write_text(json.dumps(described, indent=1) + "\n")
