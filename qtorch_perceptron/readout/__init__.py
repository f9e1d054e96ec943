"""Ways to read neurons out: exactly, with simulated shots or noise, or through a sampler."""

from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from qtorch_perceptron.checks import require_choice
from qtorch_perceptron.readout.base import CountedReadout, Demand, Readout, Seed
from qtorch_perceptron.readout.counts import Counts
from qtorch_perceptron.readout.exact import ExactReadout, SimulatedReadout

if TYPE_CHECKING:
    from qtorch_perceptron.readout.noisy import NoisyReadout
    from qtorch_perceptron.readout.sampler import SamplerReadout

__all__ = [
    "CountedReadout",
    "Counts",
    "Demand",
    "ExactReadout",
    "NoisyReadout",
    "Readout",
    "ReadoutOptions",
    "SamplerReadout",
    "SimulatedReadout",
    "make_readout",
]

# Imported on first use, since they import Qiskit.
_HOMES = {"NoisyReadout": "noisy", "SamplerReadout": "sampler"}
_PLAIN = {"shots", "seed", "synthesis"}
_NOISY = _PLAIN | {"noise", "mitigate", "pack", "max_patches", "patch_gap"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


class ReadoutOptions(TypedDict, total=False):
    """A ``readout``, or its shorthand. ``SamplerReadout`` and ``NoisyReadout`` explain each."""

    readout: Readout | None
    sampler: Any
    noise: Any
    shots: int | None
    seed: Seed
    synthesis: Any
    pass_manager: Any
    mitigate: bool
    pack: bool
    max_patches: int | None
    patch_gap: int | None
    shot_budget: float | None
    time_budget: float | None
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
    if "readout" in given:
        if not isinstance(given["readout"], Readout):
            raise ValueError(f"readout must be a Readout object, got {given['readout']!r}")
        # A layer takes its first weights from the seed.
        _refuse(given, given.keys() - {"readout", "seed"}, "belongs in the readout that you passed")
        return given["readout"]
    readout = _from_shorthand(given)
    readout.shots_are_open = readout.shots is not None and "shots" not in given
    return readout


def _from_shorthand(given: dict[str, Any]) -> Readout:
    if "sampler" in given:
        _refuse(given, given.keys() & {"noise"}, "stands in for a sampler: drop one of the two")
        return __getattr__("SamplerReadout")(**given)
    _refuse(given, given.keys() - (_NOISY if "noise" in given else _PLAIN), "needs a sampler")
    synthesis = given.pop("synthesis", "compact")
    if isinstance(synthesis, str):
        require_choice("synthesis", synthesis, ("compact", "paper"))
    if "noise" in given:
        if getattr(synthesis, "name", synthesis) != "compact":
            raise ValueError("noise= models the compact circuit: pass synthesis='compact'")
        return __getattr__("NoisyReadout")(**given)
    readout = SimulatedReadout(**given) if "shots" in given else ExactReadout()
    readout.synthesis = synthesis
    return readout


def _refuse(given: dict[str, Any], names: set[str], reason: str) -> None:
    if names:
        raise ValueError(f"{min(names)}={given[min(names)]!r} {reason}")
