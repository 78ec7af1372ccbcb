"""How far from its median a forecast may reach, by what its history has shown.

The prior's loss hardly feels its outer quantiles, so on a short or a stuck history it can put them anywhere.
"""

import numpy as np
import torch
from torch import Tensor

from ssol.compiled import compiled
from ssol.devices import as_array
from ssol.methods.forecaster.experts.advice import Advice
from ssol.nets.quantiles import KNOTS, knot_scores

_MIDDLE = KNOTS // 2
_CORE = 5
"""The knots on each side as far as 1.5 deviations."""
_CHANCES = torch.special.ndtr(-knot_scores()[_MIDDLE + _CORE :]).numpy()
"""Beyond the core's last knot, and each later one."""
_STUDENT = (1.293, 1.657, 2.118, 2.709)
"""The later knots over the core's last, under Student's t with four degrees of freedom."""
_LAST_GAP = 0.4
"""Of the last knot's reach. Paths run on beyond that knot at the slope of this gap."""


def within_reason(knots: Tensor, advice: Advice) -> Tensor:
    """Quantiles [knot, series, lead], unchanged wherever the history gives reason for them.

    The core reaches as far as the history's range. A tail may be Student's, and may pass the history's record miss as
    a Pareto tail of index two would, the heaviest that all but has a variance.
    """
    kept = as_array(knots).copy()
    _pull_in(kept, *map(as_array, (advice.ahead, advice.length, advice.breadth, advice.record)))
    return torch.from_numpy(kept).to(knots.device)


@compiled
def _pull_in(knots: np.ndarray, ahead: np.ndarray, length: np.ndarray, breadth: np.ndarray, record: np.ndarray) -> None:
    rarity = np.zeros((1, len(_CHANCES)), np.float32)[0]
    for series in range(len(ahead)):
        for knot in range(len(rarity)):
            rarity[knot] = max(1 / np.sqrt(_CHANCES[knot] * length[series, 0]), 1)
        for lead in range(ahead.shape[1]):
            median, allowance = knots[_MIDDLE, series, lead], np.sqrt(1 + ahead[series, lead] / length[series, 0])
            for side in (-1, 1):
                core, reach = side * (knots[_MIDDLE + side * _CORE, series, lead] - median), 0.0
                factor = min(breadth[series, 0] * allowance * rarity[0] / max(core, 1e-9), 1)
                for step in range(1, _MIDDLE + 1):
                    given = side * (knots[_MIDDLE + side * step, series, lead] - median)
                    nearer, reach = reach, given * factor
                    if step > _CORE:
                        student = core * factor * _STUDENT[step - _CORE - 1]
                        most = np.sqrt(student**2 + (record[series, lead] * allowance * rarity[step - _CORE]) ** 2)
                        reach = min(reach, most, nearer + _LAST_GAP * most if step == _MIDDLE else most)
                    if reach < given:
                        knots[_MIDDLE + side * step, series, lead] = median + side * reach
