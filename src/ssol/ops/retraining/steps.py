"""One run of one feed, in the three steps that the flow makes tasks of: `prepare`, `run_contest` and `conclude`.

Whatever can fail comes before the alias moves, so a run that fails or is killed leaves the old champion serving.
"""

import contextlib
import hashlib
import json
import socket
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ssol.errors import SettingError, SsolError
from ssol.files import atomic_path
from ssol.messages import log, overheard, quoted
from ssol.model.model import Model
from ssol.ops.retraining.contest import ABSURD_CRPS, Champion, Contest, Outcome, judge, plan_contest, unpack
from ssol.ops.retraining.feeds import PATHS, Feed, check_name, digest, take_snapshot
from ssol.ops.retraining.gate import earlier_hold, examine, keep_outline, keep_verdict, last_outline
from ssol.ops.retraining.journal import RECALLED, Entry, Journal, Report, keep_forecast, recall
from ssol.ops.retraining.registry import Registry, Version, mlflow_errors, open_store
from ssol.ops.tracking import TrackedRun
from ssol.tables.write.files import is_workbook, write_table

SETTINGS_FILE = "feed.json"
_NO_BEARING = (*PATHS, "horizon", "hold_for", "device", "cron", "cron_timezone")


class FeedRun:
    """With `replace`, the champion and the earlier runs count for nothing, and a new champion is trained.

    With `accept`, whatever the gate would hold goes through with a warning.
    """

    def __init__(
        self, feed: Feed, journal: Journal, run: TrackedRun, *, replace: bool = False, accept: bool = False
    ) -> None:
        self.feed, self.journal, self.run, self.replace, self.accept = feed, journal, run, replace, accept
        self.registry = Registry(journal.store, feed.name)
        self.version = self.registry.find()
        self.champion: Champion | None = None
        self.entries: list[Entry] = []
        self.contest: Contest | None = None

    def prepare(self) -> Contest | None:
        """Snapshot the table and take it through the gate. Returns the contest to run, if there is to be one."""
        feed = self.feed
        self.run.log_settings({"feed": feed.settings()})
        feed.check_out()
        if self.version is not None and not self.replace:
            self.champion, self.entries = self.registry.open(self.version), self.journal.entries(RECALLED)
        self._pass_gate()
        last = next(iter(self.entries), None)
        horizon = feed.timing.reach(self.snapshot.panel)
        if self.champion and horizon != self.champion.model.horizon:
            raise SettingError(
                f"The champion forecasts {self.champion.model.horizon} steps, not {horizon}; keep that or, "
                "if the change is meant, run `ssol retrain` once with --replace."
            )
        settings = {key: value for key, value in feed.settings().items() if key not in _NO_BEARING}
        self.fingerprint = digest([self.snapshot.panel.digest(), settings])
        if last is not None and last.fingerprint == self.fingerprint:
            self.report = Report(feed.name, "unchanged", [f"Nothing is new since {last.extent.end_shown}."])
        elif isinstance(plan := plan_contest(feed, self.snapshot, self.champion), str):
            self.report = Report(feed.name, "kept", [plan])
        else:
            self.contest = plan
        return self.contest

    def _pass_gate(self) -> None:
        model = self.champion.model if self.champion else None
        last = last_outline(self.run, self.entries[0]) if self.entries else None
        schema, extent = model.schema if model else None, last.extent if last else None
        self.snapshot = take_snapshot(self.feed, schema, extent, self.accept)
        self.run.client.set_tag(self.run.id, "data_sha256", hashlib.sha256(self.snapshot.content).hexdigest())
        self.run.log_scores({"rows": self.snapshot.extent.rows})
        verdict = examine(self.feed, self.snapshot, model, last, earlier_hold(self.journal), self.accept)
        keep_verdict(self.run, verdict)
        self.snapshot, self.outline = verdict.snapshot, verdict.outline
        self.warnings = list(self.snapshot.panel.warnings)  # the reader has logged these
        for warning in verdict.warnings:
            self._warn(warning)
        verdict.enforce(self.feed.name)
        if self.snapshot.misfit:
            self.champion, self.entries = None, []

    def _warn(self, sentence: str) -> None:
        log.warning("%s: %s", self.feed.name, sentence)
        self.warnings.append(sentence)

    def conclude(self, outcome: Outcome | None) -> Report:
        """Register the challenger, if there is one; decide; and issue the champion's forecast."""
        if outcome is not None:
            challenger = unpack(outcome.challenger)
            registered = self._register(challenger)
            self.report = self._decide(outcome, registered)
            if self.report.decision != "rejected":
                return self.issue(challenger, registered)
        assert self.champion is not None and self.version is not None
        if self.report.decision == "unchanged" and self._forecast_stands(self.version):
            self.report.champion, self.report.warnings = self.version.number, self.warnings
            self.journal.record(self.run, self.report)
            return self.report
        return self.issue(self.champion.model, self.version)

    def _register(self, challenger: Model) -> Version:
        from ssol.ops.serving import save_mlflow_model

        assert self.contest is not None
        self.run.log_model(challenger)
        self.run.client.set_tag(self.run.id, "start", "cold" if self.contest.why_cold else "warm")
        with TemporaryDirectory(prefix="ssol-") as scratch:
            save_mlflow_model(challenger, self.snapshot.panel, Path(scratch) / "model")
            return self.registry.register(self.run, Path(scratch) / "model", self.contest.lineage)

    def _decide(self, outcome: Outcome, challenger: Version) -> Report:
        assert self.contest is not None
        if self.version is None:
            decision, reasons = "first", ["The feed had no champion, so its first model becomes one."]
        elif self.champion is None:
            how = "on request" if self.replace else "as it cannot read the changed table"
            decision, reasons = "replaced", [f"Version {self.version.number} was replaced {how}, with no contest."]
        else:
            wins, reasons = False, ["No whole window of the unseen rows could be scored."]
            if outcome.scores:
                wins, reasons = judge(outcome.scores["champion"], outcome.scores["challenger"])
                if outcome.scores["challenger"]["crps"] > ABSURD_CRPS:
                    self._warn(reasons[0])
                windows = outcome.scores["champion"]["windows"]
                reasons.append(f"Both were scored on {windows:,} windows of the latest rows, which neither had seen.")
            start = f"a cold start, as {why}" if (why := self.contest.why_cold) else "a warm start from the champion"
            reasons.append(f"The challenger is version {challenger.number}, and had {start}.")
            decision = "promoted" if wins else "rejected"
        return Report(self.feed.name, decision, reasons, challenger=challenger.number, scores=outcome.scores)

    def _forecast_stands(self, champion: Version) -> bool:
        out, last = Path(self.feed.out), self.entries[0]
        return last.version == champion.number and out.is_file() and _sha256(out) == last.forecast_sha256

    def issue(self, model: Model, version: Version) -> Report:
        """Write `model`'s forecast, and make `version` the champion if it is not yet."""
        feed, report, panel, out = self.feed, self.report, self.snapshot.panel, Path(self.feed.out).resolve()
        sampling: dict[str, Any] = {"samples": feed.samples, "seed": feed.seed, "quantiles": feed.quantiles}
        with overheard() as heard:
            forecast = model.forecast(
                panel, future=self.snapshot.future, horizon=feed.horizon, gap=feed.timing.gap, **sampling
            )
        report.champion, report.forecast, report.warnings = version.number, feed.out, self.warnings + heard
        report.past = recall(self.run, self.entries, panel)
        keep_forecast(self.run, forecast)
        keep_outline(self.run, self.outline)
        self.run.client.log_dict(self.run.id, feed.settings(), SETTINGS_FILE)
        if version != self.version:
            with self.run.new_file(f"snapshot/table{''.join(Path(feed.data).suffixes[-2:])}") as copy:
                copy.write_bytes(self.snapshot.content)
        with contextlib.ExitStack() as undo:
            with atomic_path(out) as staged:
                if is_workbook(staged):
                    forecast.to_excel(staged)
                else:
                    write_table(forecast.frames(), staged)
                self.journal.record(self.run, report)
                host, extent = socket.gethostname(), self.snapshot.extent
                self.journal.enter(Entry(self.run.id, host, self.fingerprint, extent, version.number, _sha256(staged)))
                if version != self.version:
                    self.registry.promote(version, self.version)
                    undo.callback(self.registry.point_at, self.version)
            undo.pop_all()
        return report


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def feed_run(
    feed: Feed, *, replace: bool = False, accept: bool = False, tags: dict[str, Any] | None = None
) -> Iterator[tuple[FeedRun, list[str]]]:
    """The feed's turn and its MLflow run, with the Prefect flow runs of earlier runs that were killed."""
    with mlflow_errors():
        journal = Journal(open_store(create=True), feed.name)
        with journal.turn():
            killed = journal.close_abandoned()
            with journal.run(tags or {}) as run:
                yield FeedRun(feed, journal, run, replace=replace, accept=accept), killed


def roll_back(name: str, to: int | None = None) -> Report:
    """Give the alias back to the champion before this one, or to the version `to`, and issue its forecast."""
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
                    # Otherwise the next run would stage the same contest on the same rows, and undo this.
                    registry.set_lineage(version, replace(version.lineage, judged_until=last.extent.end))
                registry.point_at(version)
                reason = f"Version {champion.number} was withdrawn on request."
                report = Report(name, "rolled back", [reason], champion=number)
                try:
                    return _issue_again(journal, run, last, report)
                except SsolError as error:
                    log.warning("The forecast file stays as it was until the next run: %s", error)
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
