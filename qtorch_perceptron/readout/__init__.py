"""Ways to read neurons out: exactly, with simulated shots, or through a sampler."""

from os import PathLike
from typing import Any, TypedDict, Unpack

from qtorch_perceptron.readout.base import CountedReadout, Readout, Seed
from qtorch_perceptron.readout.counts import Counts
from qtorch_perceptron.readout.exact import ExactReadout, SimulatedReadout

__all__ = ["CountedReadout", "Counts", "Readout", "ReadoutOptions", "make_readout"]


class ReadoutOptions(TypedDict, total=False):
    """How to read out. All but ``shots``, ``seed`` and ``synthesis`` need a ``sampler``."""

    sampler: Any
    shots: int | None
    seed: Seed
    synthesis: str
    pass_manager: Any
    mitigate: bool
    shot_budget: int | None
    journal: str | PathLike[str] | None
    max_circuits: int | None


def make_readout(**options: Unpack[ReadoutOptions]) -> Readout:
    """The readout that ``options`` ask for. An option that is ``None`` keeps its default."""
    known = ReadoutOptions.__annotations__
    if unknown := options.keys() - known:
        raise TypeError(f"unknown option {min(unknown)!r}; choose from {', '.join(known)}")
    given: dict[str, Any] = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    if "sampler" in given:
        from qtorch_perceptron.readout.sampler import SamplerReadout  # imports Qiskit

        return SamplerReadout(**given)
    if unused := given.keys() - {"shots", "seed", "synthesis"}:
        name = min(unused)
        raise ValueError(f"{name}={given[name]!r} needs a sampler: pass one, or drop {name}")
    if "shots" in given:
        return SimulatedReadout(given["shots"], given.get("seed"))
    return ExactReadout()
