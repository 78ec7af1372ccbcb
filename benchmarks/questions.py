"""How often the answers held on the rows that the demo's model never saw. Run `ssol demo` first."""

from collections import defaultdict

import numpy as np

import ssol
from benchmarks.figures import publish

STRIDE = 23  # so that the origins go round the clock


def main() -> None:
    model, table = ssol.load("ssol-demo/model"), ssol.read("ssol-demo/greensboro.csv")
    first = int((table["timestamp"] > model.record.seen_until).argmax())
    origins, held = range(first, len(table) - model.horizon + 1, STRIDE), defaultdict(list)
    for origin in origins:
        result, truth = (
            model.forecast(table[:origin]),
            table[model.channels][origin : origin + model.horizon].to_numpy(),
        )
        for name, values, edges in (
            ("The 90% path band, at every step", truth, result.path_band()[["lower", "upper"]]),
            ("The 90% interval of single values, at every step", truth, result.to_frame()[["0.05", "0.95"]]),
            ("The 90% interval of the peak", truth.max(0, keepdims=True), result.peak()[["0.05", "0.95"]]),
        ):
            lower, upper = edges.to_numpy().T.reshape(2, *values.shape)
            held[name].append(((values >= lower) & (values <= upper)).all(0))
    shares = {name: np.mean(hits, 0) for name, hits in held.items()}
    rows = [(name, f"{one.mean():.0%}", f"{one.min():.0%} to {one.max():.0%}") for name, one in shares.items()]
    publish(
        "held",
        [f"In {len(origins)} forecasts, what happened stayed within", "Share", "By channel"],
        rows,
    )


if __name__ == "__main__":
    main()
