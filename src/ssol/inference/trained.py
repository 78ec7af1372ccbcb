"""The three things that a model is made of, and what can be read off them."""

from ssol.config import Settings
from ssol.errors import ModelError
from ssol.inference.record import HeldOut, TrainingRecord
from ssol.nets.network import Network
from ssol.prepare.schema import Schema


class Trained:
    def __init__(self, schema: Schema, network: Network, record: TrainingRecord) -> None:
        self.schema, self.network, self.record = schema, network, record

    @property
    def task(self) -> str:
        return self.schema.layout.task

    @property
    def horizon(self) -> int:
        return self.schema.layout.horizon

    @property
    def lookback(self) -> int:
        return self.schema.layout.lookback

    @property
    def cycles(self) -> tuple[int, ...]:
        return self.schema.layout.cycles

    @property
    def channels(self) -> list[str]:
        """The channels that results hold."""
        return list(self.schema.targets)

    @property
    def settings(self) -> Settings:
        return self.network.settings

    @property
    def held_out(self) -> HeldOut | None:
        return self.record.held_out

    def require_task(self, task: str) -> None:
        if self.task != task:
            raise ModelError(f"This model was trained to {self.task}, not to {task}; fit one with --task {task}.")
