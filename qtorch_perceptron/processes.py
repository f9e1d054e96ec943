"""The processes that train one model together."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, distributed


@dataclass(frozen=True)
class Processes:
    """``count`` processes, of which this is number ``rank``. By default it is alone.

    They deal each batch out like cards: row ``i`` goes to process ``i % count``.
    """

    count: int = 1
    rank: int = 0

    def sum(self, values: Tensor) -> Tensor:
        """Add every process's values up, in place."""
        if self.count > 1:
            distributed.all_reduce(values)
        return values

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def from_first(self, value: Any) -> Any:
        """The first process's value."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values, src=0)
        return values[0]
