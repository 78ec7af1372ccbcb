"""The demonstration: forecast and backtest the embedded table, and end with the report."""

from dataclasses import dataclass
from pathlib import Path

from ssol.backtesting.result import Backtest
from ssol.errors import OutputError
from ssol.files import PathLike, check_output
from ssol.inference.forecasts import Forecast
from ssol.limits import check_samples
from ssol.messages import log
from ssol.model.fitting import Fitting
from ssol.model.model import Model, check_model_output
from ssol.report.html.page import write_report
from ssol.report.plots import plot
from ssol.tables import demo_path, read_panel, write_table
from ssol.training.trainer import STEPS

HORIZON = "2d"
_TEST_ROWS = 73 * 24  # the last fifth of the year
_BOUNDS = {"humidity": (0, 100)}
_FILES = {
    "greensboro.csv": "a year of hourly sunlight and weather, to try the other commands on",
    "forecast.csv": "the next two days, with a 90% band",
    "forecast.png": "the same as a fan chart",
    "report.html": "the backtest; open it in a browser",
}


@dataclass(frozen=True)
class Demo:
    model: Model
    forecast: Forecast
    backtest: Backtest
    folder: Path

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __repr__(self) -> str:
        files = {"model": "the fitted model", **_FILES}
        width = len(str(self.folder)) + 1 + max(map(len, files))
        lines = (f"  {self.folder / name!s:<{width}}  {text}" for name, text in files.items())
        return "\n".join((str(self.backtest), "", "Wrote:", *lines))


def demo(
    out: PathLike = "ssol-demo",
    *,
    effort: float = 1.0,
    samples: int = 100,
    seed: int = 0,
    device: str = "auto",
    quiet: bool = False,
) -> Demo:
    """Fit on most of a year of weather, backtest on the rest, forecast two days, and write it all into `out`."""
    check_samples(samples)
    table, folder = read_panel(demo_path()).to_frame(), Path(out)
    log.info("Fitting on the weather at Greensboro, but for the last %d days.", _TEST_ROWS // 24)
    earlier = read_panel(table[:-_TEST_ROWS])
    fitting = Fitting(earlier, horizon=HORIZON, bounds=_BOUNDS, effort=effort, seed=seed, device=device, quiet=quiet)
    _prepare(folder)
    for step in STEPS:
        model = fitting.run(step)
    model.save(folder / "model")
    write_table(table, folder / "greensboro.csv")
    forecast = model.forecast(table, samples=samples, seed=seed)
    write_table(forecast.to_frame(), folder / "forecast.csv")
    plot(forecast, folder / "forecast.png")
    backtest = model.backtest(folder / "greensboro.csv", samples=samples, seed=seed, quiet=quiet)
    write_report(backtest, folder / "report.html")
    return Demo(model, forecast, backtest, folder)


def _prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {folder}: {error.strerror}; choose another with --out.") from error
    check_model_output(folder / "model")
    for name in _FILES:
        check_output(folder / name)
