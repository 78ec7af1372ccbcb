"""What the commands on feeds do. Each imports MLflow and Prefect only once its flags have been checked."""

from argparse import Namespace
from pathlib import Path

from ssol.cli.checks import bounds_keyword, values_of
from ssol.errors import SettingError
from ssol.members.chronos import whole_name
from ssol.messages import log
from ssol.ops.retraining.feeds import KEYS, PATHS, Feed, read_feeds
from ssol.ops.running import Running, feed_deployments, repro_deployment, run_once, serve


def chosen_feeds(arguments: Namespace) -> list[Feed]:
    given = values_of(arguments, *KEYS) | bounds_keyword(arguments)
    if arguments.data is None:
        here = {key: str(Path(given[key]).expanduser().absolute()) for key in PATHS if key in given}
        here |= {"member": whole_name(given["member"])} if "member" in given else {}
        return read_feeds(arguments.params, given | here, arguments.name)
    if arguments.name is None:
        raise SettingError("The feed has no name; give --name, under which MLflow keeps its models.")
    return [Feed.of(arguments.name, given)]


def _running(arguments: Namespace) -> Running:
    running = Running(arguments.retries, arguments.retry_delay, arguments.dask)
    running.check()
    return running


def retrain(arguments: Namespace) -> None:
    running = _running(arguments)
    run_once(chosen_feeds(arguments), running, replace=arguments.replace, accept=arguments.accept)


def schedule(arguments: Namespace) -> None:
    running = _running(arguments)
    if arguments.repro is None:
        deployments = feed_deployments(chosen_feeds(arguments))
    elif arguments.data:
        raise SettingError("--repro schedules the pipeline, not a feed; leave out DATA.")
    else:
        deployments = [repro_deployment(arguments.repro, arguments.cron, arguments.cron_timezone or arguments.timezone)]
    try:
        serve(deployments, running, arguments.port)
    except KeyboardInterrupt:  # the way a schedule is meant to end
        log.info("Stopped.")


def rollback(arguments: Namespace) -> None:
    from ssol.ops.retraining.steps import roll_back

    log.info("%s", roll_back(arguments.name, arguments.to))
