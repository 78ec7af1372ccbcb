"""Each compiled kernel of a forecast against plain tensors or a closed form."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from ssol.devices import in_threads
from ssol.errors import ModelError
from ssol.methods.forecaster.experts.advice import Advice, Histories
from ssol.methods.forecaster.prior import Prior, load_prior
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.tails import within_reason
from ssol.methods.forecaster.trees import DEPTH, Trees
from ssol.methods.forecaster.weighing import SILENT
from ssol.model.fitting import Fitting
from ssol.nets.quantiles import knot_scores


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def advice_on_walks(series, leads):
    values = np.random.default_rng(0).normal(size=(series, 60)).cumsum(1) + 3 * np.sin(np.arange(60) * np.pi / 6)
    zero = np.where(np.arange(series) % 2, values.min(1) - 1, 0).astype(np.float32)[:, None]
    return Advice.of(Histories(values.astype(np.float32), zero, 0 * zero, np.arange(series), (12,)), np.arange(leads))


@pytest.mark.parametrize(("series", "leads"), [(1, 1), (200, 1), (37, 12), (7, 500)])
def test_the_compiled_combiner_equals_the_one_that_is_trained(series, leads):
    prior, advice = Prior(PriorLayout("forecast", 1, 60, leads), 256), advice_on_walks(series, leads)
    load_prior(prior)
    prior.combiner.leave.bias.data[[3, prior.combiner.kinds.index("widths")]] = SILENT
    expected = prior.combiner(advice).detach()
    torch.testing.assert_close(prior.combiner.weighed(advice), expected, rtol=1e-4, atol=1e-4)


def test_quantiles_are_pulled_in_to_the_range_and_to_the_tails_of_student_and_of_each_leads_record():
    one, record = torch.ones(2, 1), torch.tensor([[0, 4.0]] * 2)
    advice = advice_on_walks(2, 2)._replace(ahead=0 * record, length=1e6 * one, breadth=3 * one, record=record)
    normal = knot_scores()
    wild = torch.where(normal.abs() < 1.6, 4 * normal, 100 * normal)
    kept = within_reason(5 + torch.stack((normal, wild), 1)[..., None].expand(-1, -1, 2), advice) - 5
    for lead in range(2):
        tail = torch.hypot(3 * torch.tensor([1.293, 1.657, 2.118, 2.709]), record[0, lead])
        upper = torch.cat((2 * normal[10:15], tail))
        torch.testing.assert_close(kept[:, 0, lead], normal)
        torch.testing.assert_close(kept[:, 1, lead], torch.cat((-upper.flip(0), torch.zeros(1), upper)))


@pytest.mark.parametrize("feature", [-1, 3])
def test_stored_trees_cannot_read_outside_the_features(feature):
    trees, cells = Trees(), np.ones((3, 600), np.float32)
    stored = {"features": torch.full((1, DEPTH), 2), "thresholds": torch.zeros(1, DEPTH), "shifting": torch.tensor(1)}
    trees.load_state_dict(stored | {"leaves": torch.arange(64.0)[None]})
    assert (trees.outputs(cells) == [[63], [0]]).all()
    trees.features[0, -1] = feature
    with pytest.raises(ModelError, match="trees read a feature"):
        trees.outputs(cells)


def test_jobs_run_side_by_side_as_their_caller_would_and_may_hand_out_more(threads):
    both = threading.Barrier(2, timeout=60)

    def job(number):
        both.wait()
        return in_threads(lambda more: (number, more, torch.get_num_threads(), torch.is_grad_enabled()), range(3))

    threads(2)
    with torch.no_grad():
        assert in_threads(job, range(2)) == [[(number, more, 1, False) for more in range(3)] for number in range(2)]
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda number: 1 / number, [1, 0, 2])
    assert torch.get_num_threads() == 2


def test_paths_depend_neither_on_the_threads_nor_on_other_callers_and_the_libraries_get_theirs_back(threads):
    values = np.random.default_rng(0).normal(np.sin(np.arange(1200) * np.pi / 12)[:, None], 0.3, (1200, 48))
    table = pd.DataFrame(values, pd.date_range("2020-01-01", periods=1200, freq="h")).add_prefix("sensor ")
    model = Fitting(table, horizon=96, lookback=144, device="cpu", quiet=True).model
    model.network.conditioner.share.fill_(0.5)
    threads(1)
    alone = model.forecast(table).paths

    def forecast(count):
        torch.get_num_threads()  # A thread's first call would undo the next.
        threads(count)
        return model.forecast(table).paths, torch.get_num_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as callers:
        before = [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]
        for count, (paths, left) in enumerate(callers.map(forecast, (1, 2, 3)), 1):
            assert np.array_equal(paths, alone) and left == count
        assert [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"] == before


@pytest.mark.parametrize("bounds", ["auto", "none"])
def test_no_count_is_rounded_to_minus_zero(bounds):
    sold = np.random.default_rng(0).poisson(0.7, 200)
    table = pd.DataFrame({"sold": sold}, pd.date_range("2020-01-01", periods=len(sold)))
    paths = Fitting(table, horizon=14, device="cpu", quiet=True).model.forecast(table, bounds=bounds).paths
    assert (paths == paths.round()).all() and (paths == 0).any() and not np.signbit(paths[paths == 0]).any()
