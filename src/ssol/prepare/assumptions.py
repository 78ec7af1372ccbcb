"""The limits that a model takes a table's series to keep to, in words."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ssol.messages import listed
from ssol.panel.items import Panel
from ssol.prepare.schema import Schema
from ssol.training.rows import spread_indices

_MOST_ITEMS, _MOST_CLAUSES = 200, 6


def _clauses(floor: float, ceiling: float, direction: int, lowest: float, highest: float) -> Iterator[str]:
    if direction:
        yield "never falling" if direction > 0 else "never rising"
    if np.isfinite(floor) and np.isfinite(ceiling):
        yield f"between {floor:.10g} and {ceiling:.10g}"
    elif np.isfinite(floor) or np.isfinite(ceiling):
        yield f"never below {floor:.10g}" if np.isfinite(floor) else f"never above {ceiling:.10g}"
    elif lowest > 0 or highest < 0:
        yield "free to pass zero"


def assumptions(schema: Schema, panel: Panel) -> str:
    """For the targets whose bounds were not given. Empty if nothing is assumed."""
    items = [panel.items[at] for at in spread_indices(len(panel.items), _MOST_ITEMS).tolist()]
    counts: Counter[tuple[str, str]] = Counter()
    for item in items:
        values = item.values[-schema.layout.lookback :] if schema.layout.horizon else item.values
        units = schema.units(values)
        facts = np.array([*units.limits, units.directions, np.fmin.reduce(values), np.fmax.reduce(values)])
        for at in schema.chosen[schema.bounds.automatic[schema.chosen]]:
            counts.update((clause, schema.channels[at]) for clause in _clauses(*facts[:, at]))
    names: dict[str, list[str]] = {}
    for (clause, name), count in counts.most_common():
        names.setdefault(clause + " in some items" * (count < len(items)), []).append(name)
    said = [f"{listed(its)} {clause}" for clause, its in names.items()]
    return "; ".join(said[:_MOST_CLAUSES] + ["and more"] * (len(said) > _MOST_CLAUSES))
