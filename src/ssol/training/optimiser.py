"""torch's fused AdamW, through its function. Its class imports the compiler, which adds two seconds to every fit."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_MOMENTS = ("exp_avg", "exp_avg_sq", "step")
_LONGEST_GRADIENT = 1.0


class AdamW:
    def __init__(self, weights: list[Tensor], weight_decay: float) -> None:
        self.weights, self.weight_decay = weights, weight_decay
        self.moments = [(torch.zeros_like(one), torch.zeros_like(one), one.new_zeros(())) for one in weights]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Clip the gradients, follow them and clear them."""
        nn.utils.clip_grad_norm_(self.weights, _LONGEST_GRADIENT, foreach=True)
        used = [
            (one, one.grad, *own) for one, own in zip(self.weights, self.moments, strict=True) if one.grad is not None
        ]
        weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
        usual: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
        adamw(
            weights, gradients, means, squares, [], steps, fused=True, lr=rate, weight_decay=self.weight_decay, **usual
        )
        for weight in weights:
            weight.grad = None

    def state(self) -> dict[str, Tensor]:
        return {
            f"optimiser.{number}.{name}": tensor
            for number, own in enumerate(self.moments)
            for name, tensor in zip(_MOMENTS, own, strict=True)
        }

    def restore(self, stored: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            # The first release stored no moments for a weight that never had a gradient.
            tensor.copy_(stored.get(name, tensor))
