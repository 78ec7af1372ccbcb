"""The ablations, and a verdict on each that follows from the figures by a stated rule."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import t as student

from pipeline.report.page import COMPARED, COVERAGES, NOT_RUN, Results, joined, printed, table, text, titles, windows
from pipeline.results import Result
from pipeline.stage import param

LEAST_SEEDS = 3
LEAST_EFFECT = 0.01
NOMINAL_COVERAGE = 0.9
_NAMES = dict(
    zip(
        COMPARED,
        ("MSE", "MAE", "nCRPS", "nCRPS-sum", "cell coverage", "channel-sum coverage", "24-step coverage"),
        strict=True,
    )
)
_CLAIMS = {
    "no-composition": "Stage 2 lowers MSE and MAE",
    "score-only": "The composition loss lowers MSE and MAE",
    "no-frequency-block": "The frequency-aware block lowers MSE and MAE",
    "fourier": "Wavelets give lower MSE and MAE than Fourier",
}
Seeds = dict[int, Result]


def losses_by_seed(complete: Seeds, variant: Seeds, metric: str) -> np.ndarray:
    """How much worse the variant is: as a share of an error, or in a coverage's distance from the nominal one."""
    seeds = sorted(complete.keys() & variant.keys())
    base, other = (np.array([runs[seed]["scores"][metric] for seed in seeds]) for runs in (complete, variant))
    return abs(other - NOMINAL_COVERAGE) - abs(base - NOMINAL_COVERAGE) if metric in COVERAGES else other / base - 1


def effect(losses: np.ndarray) -> int:
    """1 if the variant is worse, −1 if better, 0 if the difference is small or, given enough seeds, may be noise."""
    mean, count = losses.mean(), len(losses)
    noise = student.ppf(0.975, count - 1) * losses.std(ddof=1) / np.sqrt(count) if count >= LEAST_SEEDS else 0
    return int(np.sign(mean)) if abs(mean) > max(noise, LEAST_EFFECT) else 0


def finding(complete: Seeds, variant: Seeds) -> str:
    losses = {metric: losses_by_seed(complete, variant, metric) for metric in COMPARED}
    parts = []
    for sign, word in ((1, "worse"), (-1, "better")):
        sizes = [
            f"{_NAMES[metric]} by " + format(abs(loss.mean()), ".3f" if metric in COVERAGES else ".1%")
            for metric, loss in losses.items()
            if effect(loss) == sign
        ]
        parts += [f"{word} in {joined(sizes)}"] if sizes else []
    return "; ".join(parts) or "no difference"


def verdict(complete: Seeds, variant: Seeds) -> str:
    """On the paper's claim that the variant has a higher MSE and MAE."""
    if len(complete.keys() & variant.keys()) < LEAST_SEEDS:
        return "too few seeds to tell"
    signs = {effect(losses_by_seed(complete, variant, metric)) for metric in ("mse", "mae")}
    if 1 in signs:
        return "**supported**" if signs == {1} else "**partly supported**"
    return "**contradicted**" if -1 in signs else "**not supported**"


def _spread(runs: Sequence[Result], metric: str) -> str:
    scores = np.array([run["scores"][metric] for run in runs])
    return f"{scores.mean():.3f}" + (f" ± {scores.std(ddof=1):.3f}" if len(scores) > 1 else "")


def section(results: Results) -> Iterator[str]:
    rows, findings = [], []
    for data in results.datasets(param("enabled.ablations"), study="ablations"):
        variants: dict[str, Seeds] = {}
        for run in results.all(study="ablations", data=data):
            variants.setdefault(run["variant"], {})[run["seed"]] = run
        rows += [] if variants else [[text(data), "all", NOT_RUN]]
        for name, seeds in sorted(variants.items()):
            runs = list(seeds.values())
            theirs = printed("ablations", ("mse", "mae"), variant=name, data=data, horizon=runs[0]["horizon"])
            scores = [_spread(runs, metric) for metric in COMPARED]
            rows.append([text(data), text(name), *scores, str(len(runs)), runs[0]["horizon"], windows(runs[0]), theirs])
            if name != "complete" and "complete" in variants:
                pair = variants["complete"], seeds
                claim = [_CLAIMS[name], verdict(*pair)] if name in _CLAIMS else ["", ""]
                findings.append([text(name), text(data), finding(*pair), *claim])
    yield "## Ablations"
    yield (
        "Each variant differs from the recipe `scored` in one thing, and is scored on the same windows and from the "
        "same noise. `no-composition` is the paper's: it has no stage 2, and so lacks the score too. `score-only` "
        "keeps the score and drops the composition loss, which tells the two apart. A cell gives the mean and the "
        "standard deviation over the seeds."
    )
    head = ["Data set", "Variant", *titles(COMPARED), "Seeds", "Horizon", "Windows (stride)"]
    yield table([*head, "Published MSE / MAE"], rows)
    yield "### What they do and do not support"
    yield (
        f"A difference counts if it exceeds {LEAST_EFFECT:.0%} of an error, or {LEAST_EFFECT} in a coverage's distance "
        f"from {NOMINAL_COVERAGE}. With {LEAST_SEEDS} or more seeds it must also pass a paired t-test at the 5% level. "
        "With fewer it may be noise, and no verdict is given."
    )
    head = ["Variant", "Data set", "Against `complete` it is", "The paper's claim", "Verdict"]
    yield table(head, sorted(findings, key=lambda row: [*_CLAIMS, row[0]].index(row[0])))
    yield (
        "The verdicts hold for our block and this budget's training steps; a longer run may differ. The t-test sees "
        "the noise of training, not that of the choice of windows."
    )
