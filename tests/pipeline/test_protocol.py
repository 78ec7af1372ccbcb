import numpy as np
import pytest
import torch

from pipeline.panels import panel_of_array
from pipeline.parts import Parts
from pipeline.protocol import PlainWindows, origins_of_test, scored, window_facts
from pipeline.stage import param
from pipeline.stages.imputation import min_max, straight_lines
from pipeline.workspace import ROOT
from ssol.inference.cases import Batch


def parts_of(values, ends):
    values = np.asarray(values, float).reshape(len(values), -1)
    return Parts("toy", panel_of_array(values, range(values.shape[1])), tuple(ends), "")


@pytest.mark.parametrize(
    ("data", "counts"),
    {
        "ETTh1": (8353, 2689, 2689),
        "ETTm1": (34273, 11329, 11329),
        "ETTm2": (34273, 11329, 11329),
        "Weather": (36600, 5079, 10348),
        "Electricity": (18125, 2441, 5069),
        "Solar": (36505, 5065, 10321),
        "Traffic": (11993, 1565, 3317),
    }.items(),
)
def test_the_windows_are_the_published_ones(data, counts, monkeypatch):
    monkeypatch.chdir(ROOT)
    ends = param(f"datasets.{data}.split.ends")
    parts = parts_of(np.arange(ends[-1]), ends)
    windows = PlainWindows(parts, 96, 192, torch.device("cpu"))
    assert (len(windows.training), len(windows.validation), len(origins_of_test(parts, 192))) == counts


def test_a_hundred_windows_span_the_part_and_the_cycle():
    parts = parts_of(np.arange(4000), (1000, 1409, 4000))
    origins = origins_of_test(parts, 192, 100)
    assert window_facts(parts, 192, origins) == {"horizon": 192, "windows": 100, "stride": 24}
    assert origins[0] < 1409 + 24 and origins[-1] > 4000 - 192 - 24 and len(set(origins % 24)) > 20


def test_forecast_units_come_from_training_rows_and_imputation_units_from_all():
    parts = parts_of([1, 3, 1, 3, 50, 70, 101], (4, 5, 6, 7))
    assert parts.standardised(np.array([[5.0]])) == 3
    assert min_max(parts)(np.array([[26.0]])) == 0.25


def test_reference_models_see_the_past_and_are_scored_on_the_future():
    parts = parts_of(np.arange(100), (60, 80, 100))
    windows, origins = PlainWindows(parts, 8, 4, torch.device("cpu")), np.array([80, 96])
    for batch in windows.drawn(origins, lambda one: one.values[:, None, :, 7:8].expand(-1, 2, -1, 4)):
        steps = (batch.truth[0] - batch.paths[0, 0])[:, 0] * parts.moments[1]
        np.testing.assert_allclose(steps, [1, 2, 3, 4], rtol=1e-4)


def test_straight_lines_by_hand():
    parts = parts_of([[0, 10], [4, 30]], (2, 2, 2))
    seen = np.array([[[1, np.nan], [np.nan, np.nan], [5, np.nan], [np.nan, np.nan]]])
    np.testing.assert_allclose(straight_lines(parts, seen)[0].T, [[1, 3, 5, 5], [20] * 4], atol=1e-5)


def test_cells_that_rest_on_a_bound_do_not_flatter_the_other_coverage():
    parts = parts_of([0, 0, 5, 7] * 5, (12, 16, 20))
    truth = parts.standardised(parts.item.values[None, 16:])
    always_zero = parts.standardised(np.zeros((1, 20, 4, 1)))
    scores = scored(parts, [Batch(np.array([16]), always_zero, truth)]).scores()
    assert (scores["coverage"], scores["coverage_off_bound"]) == (0.5, 0)
