"""What a whole command will ask of a model's readouts, worked out before any of it is sent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

import torch

from qtorch_perceptron.nn.adaptive import rounds
from qtorch_perceptron.readout import Demand, Readout
from qtorch_perceptron.readout.exact import Listener
from qtorch_perceptron.signs import num_qubits

if TYPE_CHECKING:
    from qtorch_perceptron.devices import Cost
    from qtorch_perceptron.nn.model import Model


@dataclass(frozen=True)
class Pass:
    """``samples`` go through a model together, ``times`` over.

    Args:
        samples: How many there are.
        times: Infinite where there is no bound.
        one_by_one: The head gets a call for each sample and neuron.
        adaptive: The head's shots are spent in rounds, of which all are counted.
    """

    samples: int
    times: float = 1
    one_by_one: bool = False
    adaptive: bool = False


def approve(model: "Model", passes: Sequence[Pass], what: str) -> None:
    """Refuse all of the passes, unless every budget covers them."""
    if model.is_metered:
        for readout, demands in _demands(model, passes).items():
            readout.approve(demands, what)


def estimate(model: "Model", passes: Sequence[Pass]) -> "Cost":
    """What the passes would send to the model's samplers."""
    demands = _demands(model, passes)
    metered = [readout for readout in demands if readout.budget is not None] or model.readouts
    return reduce(add, (readout.plan(demands[readout]) for readout in metered))


def circuits_a_sample(model: "Model") -> dict[int, int]:
    """The circuits that one sample takes before any packing, by their qubits."""
    circuits: dict[int, int] = defaultdict(int)
    for demands in _demands(model, [Pass(1)]).values():
        for demand in demands:
            circuits[demand.qubits] += demand.pairs * int(demand.calls)
    return dict(circuits)


def _demands(model: "Model", passes: Sequence[Pass]) -> dict[Readout, list[Demand]]:
    demands: dict[Readout, list[Demand]] = defaultdict(list)
    layer, in_front = model.head.layer, _calls_in_front(model)
    for each in passes:
        for readout, call in in_front:
            demands[readout].append(Demand(call.qubits, call.pairs * each.samples, each.times))
        pairs, shots = model.head.circuits * each.samples, layer.readout.shots or 1
        if each.one_by_one:
            demands[layer.readout].append(Demand(layer.num_qubits, 1, each.times * pairs))
            continue
        for spent in rounds(shots) if each.adaptive else [shots]:
            demands[layer.readout].append(
                Demand(layer.num_qubits, pairs, each.times, spent / shots)
            )
    return demands


def _calls_in_front(model: "Model") -> list[tuple[Readout, Demand]]:
    """The calls that a quantum front-end makes for one sample."""
    listeners: dict[Readout, Listener] = defaultdict(Listener)
    if len(model.quantum_layers) > 1:
        with model.reading_through(lambda readout: listeners[readout]):
            model.patterns(torch.zeros(1, *model.shape))
    return [
        (readout, Demand(num_qubits(weights.shape[1]), len(inputs) * len(weights)))
        for readout, listener in listeners.items()
        for inputs, weights in listener.calls
    ]
