"""Giving the alias `champion` back to an earlier version, and issuing that version's forecast."""

import json
import logging
import socket
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ssol.errors import SettingError, SsolError
from ssol.messages import quoted
from ssol.ops.retraining.decisions import Report
from ssol.ops.retraining.feeds import Feed, check_name
from ssol.ops.retraining.journal import Entry, Journal
from ssol.ops.retraining.registry import Registry, mlflow_errors, open_store
from ssol.ops.retraining.steps import SETTINGS_FILE, FeedRun
from ssol.ops.tracking import TrackedRun


def roll_back(name: str, to: int | None = None) -> Report:
    """To the champion before this one, or to the version `to`."""
    with mlflow_errors():
        store = open_store(create=False)
        registry = Registry(store, check_name(name))
        registry.require()
        journal = Journal(store, name)
        with journal.turn():
            champion = registry.require()
            number = champion.replaced if to is None else to
            if number is None or number == champion.number:
                cause = "was the first champion" if number is None else "is the champion already"
                raise SettingError(f"Version {champion.number} of {quoted(name)} {cause}; name another with --to.")
            if to is None and registry.find(number) is None:
                raise SettingError(f"Version {number}, the champion before, was deleted; name another with --to.")
            version, last = registry.require(number), next(iter(journal.entries(1)), None)
            registry.open(version)  # it must load before it may serve
            with journal.run({}) as run:
                if last is not None:
                    # Otherwise the next run would hold the same contest on the same rows, and undo this.
                    registry.set_lineage(version, replace(version.lineage, judged_until=last.extent.end))
                registry.point_at(version)
                reason = f"Version {champion.number} was withdrawn on request."
                report = Report(name, "rolled back", [reason], champion=number)
                try:
                    return _issue_again(journal, run, last, report)
                except SsolError as error:
                    logging.getLogger("ssol").warning("The forecast file stays as it was until the next run: %s", error)
                    report.forecast = None
                    journal.withdraw_entry(run)
                    journal.record(run, report)
                    return report


def _issue_again(journal: Journal, run: TrackedRun, last: Entry | None, report: Report) -> Report:
    if last is None or last.host != socket.gethostname():
        raise SettingError("The feed last ran on another machine.")
    with TemporaryDirectory(prefix="ssol-") as folder:
        settings = json.loads(Path(run.client.download_artifacts(last.run_id, SETTINGS_FILE, folder)).read_bytes())
    again = FeedRun(Feed.of(journal.name, settings), journal, run)
    again.prepare()
    if again.champion is None or again.version is None:
        raise SettingError("This version cannot read the table as it is now.")
    again.report = report
    return again.issue(again.champion.model, again.version)
