"""A result as a picture or a page. The plotting libraries load only when one is drawn."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssol.errors import SettingError
from ssol.files import PathLike, check_output
from ssol.results.fans import choose_panels
from ssol.results.frames import Anomalies, Explanation
from ssol.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".svg")
PLOT_SUFFIXES = (*PICTURE_SUFFIXES, ".html")


def plot(
    result: Result | Anomalies | Explanation,
    path: PathLike | None = None,
    *,
    channels: Any = None,
    items: Any = None,
    start: Any = None,
    end: Any = None,
    title: str | None = None,
) -> "Figure | None":
    """Draw a forecast, an imputation around its gaps, anomalies or an explanation, and return the matplotlib figure.

    `path` ends in .png or .svg, or in .html for a page that zooms and has its own chooser (no figure is returned).
    `channels` and `items` choose the panels; `start` and `end` the period, as for `result.total`.
    """
    if not isinstance(result, Result | Anomalies | Explanation):
        raise SettingError(
            f"Cannot plot a {type(result).__name__}; give what model.forecast, model.impute or model.anomalies returns."
        )
    if path is not None:
        check_output(path, suffixes=PLOT_SUFFIXES if isinstance(result, Result) else PICTURE_SUFFIXES)
        if isinstance(result, Result) and Path(path).name.lower().endswith(".html"):
            if any(choice is not None for choice in (channels, items, start, end, title)):
                raise SettingError("A page has its own chooser; give only the path, or write .png or .svg.")
            from ssol.report.html.page import write_result_page

            write_result_page(result, path)
            return None
    from ssol.report import figures

    if isinstance(result, Anomalies):
        figure = figures.draw_anomalies(result, channels, items, (start, end), title)
    elif isinstance(result, Explanation):
        figure = figures.draw_parts(result, channels, items, (start, end), title)
    else:
        figure = figures.draw_figure(result, choose_panels(result, channels, items, start, end), title)
    if path is not None:
        figures.save_figure(figure, path)
    return figure
