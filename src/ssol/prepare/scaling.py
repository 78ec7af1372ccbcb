"""Between the data's units and the network's, and the bounds that paths keep to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from ssol.errors import SettingError
from ssol.messages import listed, quoted
from ssol.prepare.kinds import Kinds

_FENCE_RANGES = 4
_LARGEST = 1e12


def fence(values: np.ndarray) -> np.ndarray:
    """[2, channel]: limits far outside the bulk of each channel.

    The bulk leaves out the median's own value, or every shower in a mostly dry series would be an outlier.
    """
    limits = np.array([[-np.inf], [np.inf]]).repeat(values.shape[1], 1)
    for channel, column in enumerate(values.T):
        column = column[~np.isnan(column)]
        median = np.median(column) if len(column) else 0.0
        others = column[column != median]
        if len(others) >= 20:
            low, high = np.quantile(others, 0.02, method="higher"), np.quantile(others, 0.98, method="lower")
            low, high = min(low, median), max(high, median)
            limits[:, channel] = low - _FENCE_RANGES * (high - low), high + _FENCE_RANGES * (high - low)
    return limits


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each channel's mean and standard deviation, outliers aside. In float64, so a huge offset costs nothing."""

    centre: np.ndarray
    scale: np.ndarray
    constant: np.ndarray
    sign: np.ndarray | float = 1.0
    """−1 for a channel that the network sees upside down."""

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scaling":
        low, high = fence(values)
        kept = (values >= low) & (values <= high)
        count = np.maximum(kept.sum(0), 1)
        centre = np.where(kept, values, 0).sum(0) / count
        constant = np.where(kept, values, -np.inf).max(0) <= np.where(kept, values, np.inf).min(0)
        deviation = np.where(kept, values - centre, 0)
        # Squares of very large or very small numbers would overflow or vanish.
        unit = np.where(constant, 1, np.abs(deviation).max(0))
        scale = unit * np.sqrt(np.square(deviation / unit).sum(0) / count)
        return cls(centre, np.where(constant, np.where(centre == 0, 1, np.abs(centre)), scale), constant)

    @classmethod
    def of_each(cls, values: np.ndarray) -> "Scaling":
        """For many series [..., row] at once: the median, and the root mean square about it with outliers pulled in."""
        ordered, count = np.sort(values), (~np.isnan(values)).sum(-1, keepdims=True)
        ranks = ((count - 1).clip(0) * np.array([0, 0.02, 0.5, 0.98, 1])).round().astype(int)
        least, low, centre, high, most = np.moveaxis(np.nan_to_num(np.take_along_axis(ordered, ranks, -1)), -1, 0)
        constant, reach = most == least, np.where(high > low, _FENCE_RANGES * (high - low), most - least)
        unit = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), reach)
        ordered -= centre[..., None]
        ordered /= unit[..., None]
        np.fmax(np.square(ordered.clip(-1, 1, out=ordered), out=ordered), 0, out=ordered)
        squares = ordered.sum(-1) / count[..., 0].clip(1) + constant
        return cls(centre, unit * np.sqrt(squares), constant)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """[..., channel] in float32. Infinities are bounds, and stay."""
        standard = (values - self.centre) / (self.scale * self.sign)
        return np.where(np.isinf(values), standard, standard.clip(-_LARGEST, _LARGEST)).astype(np.float32)

    def to_json(self) -> dict[str, list[Any]]:
        return {name: getattr(self, name).tolist() for name in ("centre", "scale", "constant")}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Scaling":
        return cls(np.array(content["centre"], float), np.array(content["scale"], float), np.array(content["constant"]))


@dataclass(frozen=True, eq=False)
class Bounds:
    """The user's limits for each channel. One without any keeps to those of its kind."""

    limits: np.ndarray
    """[2, channel]"""
    automatic: np.ndarray
    never_negative: np.ndarray
    kinds: Kinds | None = None
    """None in a model of 0.3.0 or earlier, which knows only that what was never negative stays so."""
    columns: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """By channel, the columns that are its lower and its upper bound. `limits` are open on such a side."""

    @classmethod
    def fit(cls, items: Sequence[np.ndarray], channels: Sequence[str], request: Any, kinds: Kinds | None) -> "Bounds":
        never_negative = ~np.any([(values < 0).any(0) for values in items], axis=0)
        limits = np.array([[-np.inf], [np.inf]]).repeat(len(channels), 1)
        return cls(limits, np.ones(len(channels), bool), never_negative, kinds).overridden(channels, request)

    def overridden(self, channels: Sequence[str], request: Any) -> "Bounds":
        """`request` is "auto", None or "none", a pair (lower, upper), "lower:upper", or those by channel name."""
        if isinstance(request, str) and request == "auto":
            return self
        requests = request if isinstance(request, Mapping) else dict.fromkeys(channels, request)
        unknown = [name for name in requests if name not in channels]
        if unknown:
            raise SettingError(f"Bounds were given for {listed(unknown)}; the channels are {listed(channels)}.")
        limits, automatic, columns = self.limits.copy(), self.automatic.copy(), dict(self.columns)
        for name, pair in requests.items():
            if not (isinstance(pair, str) and pair == "auto"):
                limits[:, channels.index(name)], columns[name] = parse_limits(pair)
                automatic[channels.index(name)] = False
        named = {name: sides for name, sides in columns.items() if any(sides)}
        return replace(self, limits=limits, automatic=automatic, columns=named)

    def of(self, histories: np.ndarray, speaks_for_itself: np.ndarray | bool, horizon: int) -> tuple[np.ndarray, Any]:
        """`Units.limits` and `Units.directions`, for `histories` [..., channel, row]."""
        if self.kinds is None or not self.automatic.any():
            at_zero = (self.never_negative | speaks_for_itself) & ~(histories < 0).any(-1)
            assumed, directions = (np.where(at_zero, 0.0, -np.inf), np.full(at_zero.shape, np.inf)), 0 * at_zero
        else:
            assumed = tuple(self.kinds.limits(histories, speaks_for_itself, horizon))
            directions = self.kinds.directions_of(histories, speaks_for_itself)
        limits = [np.where(self.automatic, *sides) for sides in zip(assumed, self.limits, strict=True)]
        return np.array(limits), directions * self.automatic

    def to_json(self) -> dict[str, Any]:
        limits = [[value if math.isfinite(value) else None for value in side] for side in self.limits.tolist()]
        flags = {"automatic": self.automatic.tolist(), "never_negative": self.never_negative.tolist()}
        kinds = {"kinds": self.kinds.to_json()} if self.kinds else {}
        return {"lower": limits[0], "upper": limits[1], **flags, **kinds} | (
            {"columns": self.columns} if self.columns else {}
        )

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Bounds":
        limits, named = zip(*map(parse_limits, zip(content["lower"], content["upper"], strict=True)), strict=True)
        if any(map(any, named)):
            raise ValueError("a bound is no number")
        columns = msgspec.convert(content.get("columns", {}), dict[str, tuple[str | None, str | None]])
        kinds = Kinds.from_json(content["kinds"]) if "kinds" in content else None
        flags = np.array(content["automatic"], bool), np.array(content["never_negative"], bool)
        return cls(np.array(limits).T, *flags, kinds, columns)


def _parse_side(side: Any, unbounded: float) -> tuple[float, str | None]:
    try:
        return unbounded if side in (None, "") else float(side), None
    except ValueError:
        return unbounded, side.strip()


def parse_limits(pair: Any) -> tuple[tuple[float, float], tuple[str | None, str | None]]:
    """The numbers, and the names of columns that stand in place of either."""
    if pair is None or (isinstance(pair, str) and pair == "none"):
        return (-math.inf, math.inf), (None, None)
    try:
        low, high = pair.split(":") if isinstance(pair, str) else pair
        (low, below), (high, above) = _parse_side(low, -math.inf), _parse_side(high, math.inf)
    except (TypeError, ValueError, AttributeError):
        low = high = math.nan
    if not low < high:
        raise SettingError(f"Bounds of {quoted(pair)} make no range; give LOWER:UPPER such as 0:100 or 0:, or none.")
    return (low, high), (below, above)


def learnable(values: np.ndarray, end: int) -> np.ndarray:
    """The rows that scaling may see: the training rows, and later ones only of a channel that begins after them."""
    training = values[:end]
    late = np.isnan(training).all(0)
    if not late.any():
        return training
    return np.concatenate((training, np.where(late, values[len(training) :], np.nan)))


def is_whole(values: np.ndarray, axis: int) -> np.ndarray:
    return ~(np.abs(values - np.rint(values)) > 0).any(axis)
