"""A member of the blend: a user's function, and a tiny Chronos-2 of random weights."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, stats

import ssol
from ssol.cli.main import main
from ssol.errors import ModelError, SettingError
from ssol.members import chronos
from ssol.members.member import LEVELS, mixture
from ssol.nets.quantiles import knot_scores

HORIZON, ROWS = 4, 600
DAYS = pd.date_range("2022-01-01", periods=ROWS + HORIZON)
NORMAL = stats.norm.ppf(LEVELS)[:, None, None]
NOISE = pd.DataFrame({"day": DAYS[:ROWS], "x": np.random.default_rng(0).normal(100, 1, ROWS)})


def gaussian(mean, deviation):
    def member(histories, known, horizon, levels):
        return np.broadcast_to(mean + deviation * NORMAL, (len(histories), len(levels), horizon, histories[0].shape[1]))

    return member


def fitted(member, table=NOISE, **options):
    return ssol.fit(table, HORIZON, member=member, **{"effort": 0, "quiet": True} | options)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    patches = dict.fromkeys(("input_patch_size", "input_patch_stride", "output_patch_size"), 16)
    about = {"context_length": 1024, "quantiles": list(LEVELS), "use_reg_token": True, "use_arcsinh": True} | patches
    config = Chronos2CoreConfig(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, chronos_config=about)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Chronos2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("weights"))
    return folder


@pytest.mark.parametrize("share", [0, 0.3, 0.5, 1])
def test_the_mixture_of_two_gaussians_has_the_quantiles_of_its_closed_form(share):
    scores = knot_scores()

    def quantile(level):
        below = lambda x: (1 - share) * stats.norm.cdf(x) + share * stats.norm.cdf(x, 2, 3)  # noqa: E731
        return optimize.brentq(lambda x: below(x) - level, -20, 20)

    found = mixture(scores[None], 2 + 3 * scores[None], share)[0]
    np.testing.assert_allclose(found, [*map(quantile, stats.norm.cdf(scores))], atol=0.03)


def test_a_member_that_is_certain_is_an_atom_of_the_mixture():
    scores = knot_scores()
    found, levels = mixture(scores[None], 0 * scores[None], 0.5)[0], stats.norm.cdf(scores)
    outside = np.sign(scores.numpy()) * stats.norm.isf((2 * np.minimum(levels, 1 - levels)).clip(max=0.5))
    np.testing.assert_allclose(found, outside, atol=0.02)


def test_the_share_is_a_half_unless_earlier_origins_say_otherwise():
    assert fitted(gaussian(np.nan, 1)).schema.member.share == 0.5  # Every share scores the same.
    assert 0.5 < fitted(gaussian(100, 1)).schema.member.share < 1  # The true law is a little better than ssol.
    assert fitted(gaussian(150, 1), NOISE[:6]).schema.member.share == 0.5  # There is no origin to try.
    lost = fitted(gaussian(150, 1))
    assert lost.schema.member.share == 0
    np.testing.assert_array_equal(lost.forecast(NOISE).paths, fitted(None).forecast(NOISE).paths)


@pytest.mark.parametrize("effort", [0, 0.02])
def test_a_member_gets_the_histories_and_known_columns_and_one_that_knows_more_takes_over(effort):
    """Only the member knows that `load` follows a far too wiggly function of the known column."""
    rng = np.random.default_rng(0)
    flag = rng.normal(size=len(DAYS))
    law = lambda known: 10 * np.sin(40 * known)  # noqa: E731
    load = -50 + law((flag - flag[:ROWS].mean()) / flag[:ROWS].std())
    table = pd.DataFrame({"day": DAYS, "load": load + rng.normal(size=len(DAYS)), "a": 7.5, "dial": flag})
    table["a"] += rng.normal(size=len(DAYS))
    table.loc[ROWS:, ["load", "a"]] = np.nan

    def member(histories, known, horizon, levels):
        assert all(len(its) == len(one) + horizon for one, its in zip(histories, known, strict=True))
        assert abs(histories[0][:, 1].mean() - 7.5) < 0.5
        return [np.column_stack((law(its[-horizon:, 0]) - 50, np.full(horizon, 7.5))) + NORMAL for its in known]

    model = fitted(member, table, known="dial", columns="load", effort=effort)
    assert model.schema.member.share >= 0.9
    np.testing.assert_allclose(model.forecast(table).quantiles(0.5)[0, :, 0], load[ROWS:], atol=0.6)


def test_bands_hold_beside_a_member_that_is_too_sure():
    rng = np.random.default_rng(0)
    table = pd.concat(pd.DataFrame({"id": at, "day": DAYS[:100], "x": rng.normal(100, 1, 100)}) for at in range(60))
    model = fitted(gaussian(100, 0.7), table, id="id")
    band = model.forecast(table, samples=1000).to_frame([0.05, 0.95])
    held = stats.norm.cdf(band["0.95"] - 100) - stats.norm.cdf(band["0.05"] - 100)
    assert model.schema.member.share >= 0.4 and held.mean() == pytest.approx(0.9, abs=0.025)


def test_a_member_with_no_answer_leaves_the_forecast_to_ssol_and_a_wrong_shape_is_refused():
    silent = fitted(gaussian(np.nan, 1)).forecast(NOISE).paths
    np.testing.assert_array_equal(silent, fitted(None).forecast(NOISE).paths)
    with pytest.raises(SettingError, match=r"gave the shape \(3,\); return \(\d+, 13, 4, 1\)"):
        fitted(lambda *_: np.zeros(3))
    with pytest.raises(SettingError, match="Only the default forecaster"):
        fitted(gaussian(0, 1), recipe="paper", effort=1)


def test_a_function_is_not_saved_and_is_given_again(tmp_path):
    (model := fitted(member := gaussian(100, 1))).save(tmp_path / "model")
    with pytest.raises(ModelError, match=r"code is never saved.*member=function"):
        ssol.load(tmp_path / "model").forecast(NOISE)
    stored = json.loads((description := tmp_path / "model" / "model.json").read_text())
    description.write_text(json.dumps(stored | {"member": stored["member"] | {"function": "numpy.mean"}}))
    with pytest.raises(ModelError, match="code is never saved"):
        ssol.load(tmp_path / "model").forecast(NOISE)
    again = ssol.load(tmp_path / "model", member=member)
    np.testing.assert_array_equal(again.forecast(NOISE).paths, model.forecast(NOISE).paths)
    assert ssol.fit(NOISE, start_from=again, effort=0).schema.member == model.schema.member


def test_chronos_reads_every_channel_and_known_column_in_any_units_and_any_batch(weights):
    rng, member = np.random.default_rng(0), chronos.Chronos(weights, torch.device("cpu"))
    history, known = rng.normal(size=(40, 2)), rng.normal(size=(44, 1))

    def first_channel(history, known):
        return member([history], [known], HORIZON, LEVELS)[0, ..., 0]

    alone = first_channel(history, known)
    assert np.abs(alone - first_channel(history * [1, -1], known)).max() > 1e-6
    assert np.abs(alone - first_channel(history, np.vstack((known[:40], 9 + known[40:])))).max() > 1e-6
    np.testing.assert_allclose(first_channel(history + 1e9, known) - 1e9, alone, atol=1e-5)
    together = member([history, history[:9]], [known, known[:13]], HORIZON, LEVELS)
    np.testing.assert_allclose(together[0, ..., 0], alone, atol=1e-5)


@pytest.mark.parametrize(
    "named", [{"quantization_config": {"quant_method": "eetq"}}, {"transformers_weights": "other.safetensors"}]
)
def test_a_configuration_cannot_name_other_code_or_other_files(weights, tmp_path, named):
    config = shutil.copytree(weights, tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | named))
    members = (chronos.Chronos(folder, torch.device("cpu")) for folder in (weights, config.parent))
    asked = [NOISE[["x"]].to_numpy()[:40]], [np.zeros((44, 0))], HORIZON, LEVELS
    np.testing.assert_array_equal(*(member(*asked) for member in members))


def test_a_saved_model_finds_its_weights_and_notices_others(weights, tmp_path, capsys):
    short, own, folder = NOISE[:7], shutil.copytree(weights, tmp_path / "weights"), tmp_path / "model"
    short.to_csv(data := tmp_path / "data.csv", index=False)
    assert main(["fit", str(data), "--horizon=4", "--effort=0", f"--member={own}", f"--out={folder}"]) == 0
    assert "has a share of 50%" in capsys.readouterr().err
    stored = json.loads((folder / "model.json").read_text())["member"]
    assert (stored["name"], len(stored["revision"])) == (str(own), 64)
    paths = ssol.load(folder).forecast(short).paths
    assert np.abs(paths - fitted(None, short).forecast(short).paths).mean() > 0.1
    chronos.open_chronos.cache_clear()
    (own / "config.json").write_text((own / "config.json").read_text() + " ")
    with pytest.raises(ModelError, match="not those that the model was fitted with"):
        ssol.load(folder).forecast(short)
    np.testing.assert_array_equal(ssol.load(folder, member=weights).forecast(short).paths, paths)


def test_an_order_takes_a_member(weights, tmp_path, capsys):
    NOISE[:7].to_csv(data := tmp_path / "data.csv", index=False)

    def order(*flags):
        assert main(["order", str(data), "--lead-time=4", "--effort=0", *flags]) == 0
        return capsys.readouterr().out

    assert order(f"--member={weights}") != order()


def test_a_feed_finds_the_weights_beside_its_settings_and_its_served_model_has_them(weights):
    from ssol.ops.retraining.feeds import Feed
    from ssol.ops.serving import _requirements

    feed = Feed.of("load", {"data": "load.csv", "horizon": 4, "member": weights.name}, weights.parent)
    assert feed.fitting == {"member": str(weights)}
    assert any(need.startswith("chronos-forecasting==") for need in _requirements(fitted(weights, NOISE[:7])))


def test_a_backtest_scores_the_blend():
    def oracle(histories, known, horizon, levels):
        values = NOISE["x"].to_numpy()
        origins = [np.flatnonzero(values == one[-1, 0])[0] + 1 for one in histories]
        return [values[origin : origin + horizon, None] + 0.01 * NORMAL for origin in origins]

    tested = ssol.backtest(NOISE, HORIZON, member=oracle, effort=0, origins=10, forecasts=True, quiet=True).forecasts
    assert np.abs(tested["0.5"] - tested["actual"]).max() < 0.05


def test_what_is_lacking_is_said_in_one_sentence(weights, tmp_path, monkeypatch):
    import huggingface_hub.constants

    with pytest.raises(SettingError, match=r"There is no member .*chronos-3'; give chronos-2, or a folder"):
        fitted("chronos-3")
    (shutil.copytree(weights, tmp_path / "cut") / "model.safetensors").write_bytes(b"")
    with pytest.raises(SettingError, match=r"Cannot read .* as Chronos-2"):
        fitted(tmp_path / "cut")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SettingError, match="not cached and cannot be downloaded"):
        fitted("chronos-2")
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(SettingError, match=r"pip install 'ssol\[chronos\]'"):
        fitted("chronos-2")
