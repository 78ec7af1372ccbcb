"""A feed's run for those who measure or test it."""

from ssol.ops.retraining.contest import run_contest
from ssol.ops.retraining.feeds import Feed
from ssol.ops.retraining.journal import Report
from ssol.ops.retraining.steps import feed_run


def retrain(feed: Feed, *, replace: bool = False, accept: bool = False) -> Report:
    """One whole run in this process, without Prefect."""
    with feed_run(feed, replace=replace, accept=accept) as (run, _):
        contest = run.prepare()
        return run.conclude(run_contest(contest) if contest else None)
