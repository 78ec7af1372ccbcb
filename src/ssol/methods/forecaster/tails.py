"""How far from its median a forecast may reach, by what its history has shown.

The prior's loss hardly feels its outer quantiles, so on a short or a stuck history it can put them anywhere.
"""

import torch
from torch import Tensor

from ssol.methods.forecaster.experts.advice import Advice
from ssol.nets.quantiles import KNOTS, knot_scores

_MIDDLE = KNOTS // 2
_CORE = 5
"""The knots on each side as far as 1.5 deviations."""
_STUDENT = (1.293, 1.657, 2.118, 2.709)
"""The later knots over the core's last, under Student's t with four degrees of freedom."""
_LAST_GAP = 0.4
"""Of the last knot's reach. Paths run on beyond that knot at the slope of this gap."""


def within_reason(knots: Tensor, advice: Advice) -> Tensor:
    """Quantiles [knot, series, lead], unchanged wherever the history gives reason for them.

    The core reaches as far as the history's range. A tail may be Student's, and may pass the history's record miss as
    a Pareto tail of index two would, the heaviest that all but has a variance.
    """
    chances = torch.special.ndtr(-knot_scores(knots.device)[_MIDDLE + _CORE :, None, None])
    allowance = (chances * advice.length).rsqrt().clamp_min(1) * (1 + advice.ahead / advice.length).sqrt()
    median, growth = knots[_MIDDLE], knots.new_tensor(_STUDENT)[:, None, None]

    def side(outwards: Tensor, sign: int) -> Tensor:
        given = sign * (outwards - median)
        reach = given * (advice.breadth * allowance[0] / given[_CORE - 1].clamp_min(1e-9)).clamp_max(1)
        most = torch.hypot(reach[_CORE - 1] * growth, advice.record * allowance[1:])
        reach[_CORE:] = reach[_CORE:].minimum(most)
        reach[-1] = reach[-1].minimum(reach[-2] + _LAST_GAP * most[-1])
        return torch.where(reach < given, median + sign * reach, outwards)

    return torch.cat((side(knots[:_MIDDLE].flip(0), -1).flip(0), median[None], side(knots[_MIDDLE + 1 :], 1)))
