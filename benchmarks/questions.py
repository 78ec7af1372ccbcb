"""How often the answers held on the rows that the demo's model never saw. Run `ssol demo` first."""

from collections import defaultdict

import numpy as np

import ssol

STRIDE = 23  # so that the origins go round the clock


def main() -> None:
    model, table = ssol.load("ssol-demo/model"), ssol.read("ssol-demo/greensboro.csv")
    first = int(model.record.is_unseen(table.set_index("timestamp").index).argmax())
    origins, held = range(first, len(table) - model.horizon + 1, STRIDE), defaultdict(list)
    for origin in origins:
        result, truth = (
            model.forecast(table[:origin]),
            table[model.channels][origin : origin + model.horizon].to_numpy(),
        )
        for name, values, edges in (
            ("whole path in the path band", truth, result.path_band()[["lower", "upper"]]),
            ("whole path in the 5-95% band", truth, result.to_frame()[["0.05", "0.95"]]),
            ("peak in its 5-95% range", truth.max(0, keepdims=True), result.peak()[["0.05", "0.95"]]),
        ):
            lower, upper = edges.to_numpy().T.reshape(2, *values.shape)
            held[name].append(((values >= lower) & (values <= upper)).all(0))
    print(f"{len(origins)} origins, {len(model.channels)} channels, {model.horizon} steps")
    for name, hits in held.items():
        shares = np.mean(hits, 0)
        print(f"{name:<30}{shares.mean():.0%} (by channel {shares.min():.0%} to {shares.max():.0%})")


if __name__ == "__main__":
    main()
