"""Which device a forecast is for, and how long a model would keep it busy."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from qtorch_perceptron.devices.provider import EXECUTIONS, REP_DELAY, Tariff
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn.costs import circuits_a_sample
from qtorch_perceptron.readout import calibration, noisy
from qtorch_perceptron.readout.response import Response
from qtorch_perceptron.report.run import stored_test

# A month of IBM's free plan.
FREE_SECONDS = 600
# Work that is cut to fit leaves this share of it, since a bill is only estimated.
_SPARE = 0.05
DEFAULT_SHOTS = 1024
# Stands in where the run has calibrated no device of its own.
REFERENCE, _REFERENCE_QUBITS = "fez", 156


@dataclass(frozen=True)
class Outlook:
    """A test as a device would run it.

    Args:
        circuits: Those of one sample, by their qubits.
        samples: The size of the test.
        shots: Those that the model was run with or made for.
        responses: The device, by qubits. Without any, times are lower bounds for Fez.
        is_own: Whether the run itself calibrated that device.
    """

    circuits: dict[int, int]
    samples: int
    shots: int
    responses: dict[int, Response]
    is_own: bool

    @classmethod
    def of(cls, module: QuantumPerceptronModule) -> "Outlook":
        circuits, readout = circuits_a_sample(module.model), module.readout
        # A simulator with no chip, such as noiseless Aer, says nothing about a device.
        is_bare_simulator = readout.budget is not None and readout.methods().get("simulated")
        responses = {
            qubits: response
            for qubits in circuits
            if (response := readout.response(qubits)) is not None
            and response.calibration.factors is not None
            and (response.placement or not is_bare_simulator)
        }
        if not (is_own := len(responses) == len(circuits)):
            is_modelled = max(circuits) <= noisy.MAX_QUBITS and find_spec("qiskit_ibm_runtime")
            responses = {q: noisy.typical_response(REFERENCE, q) for q in circuits if is_modelled}
        shots = readout.shots or module.model.head.shots or DEFAULT_SHOTS
        return cls(circuits, len(stored_test(module).labels), shots, responses, is_own)

    @property
    def qubits(self) -> int:
        return max(self.circuits)

    @property
    def device(self) -> str:
        return self.responses[self.qubits].device if self.is_own else "IBM's Fez"

    @property
    def is_too_wide(self) -> bool:
        return not self.responses and self.qubits > noisy.MAX_QUBITS

    @property
    def signal(self) -> float:
        """The share of a readout that the best patch keeps, at the width that fares worst."""
        return min(float(known.calibration.scales.max()) for known in self.responses.values())

    @property
    def has_signal(self) -> bool:
        return bool(self.responses) and self.signal >= calibration.MIN_SCALE

    def side_by_side(self, qubits: int) -> int:
        if not self.responses:
            return _REFERENCE_QUBITS // qubits
        return self.responses[qubits].side_by_side

    def seconds(self, shots: int, samples: int | None = None) -> float:
        """By IBM's rule for a bill, with the calibration. By default, for the whole test."""
        total = 0.0
        for qubits, each in self.circuits.items():
            pace = self.responses[qubits].seconds_a_shot if self.responses else REP_DELAY
            packed = -(-each * (samples or self.samples) // self.side_by_side(qubits))
            known = calibration.CIRCUITS, max(shots, calibration.MIN_SHOTS)
            for circuits, repeats in (known, (packed, shots)):
                tariff = Tariff(repeats, pace, max(1, EXECUTIONS // repeats))
                total += tariff.cost(circuits).device_seconds
        return total

    @property
    def free_shots(self) -> int:
        """The shots, up to ``shots``, at which the free plan covers the whole test."""
        return _most(self.shots, self.seconds)

    @property
    def free_samples(self) -> int:
        """The test samples that the free plan covers at ``shots``."""
        return _most(self.samples, lambda count: self.seconds(self.shots, count))


def _most(limit: int, seconds: Callable[[int], float]) -> int:
    if seconds(limit) <= FREE_SECONDS:
        return limit
    allowed = FREE_SECONDS * (1 - _SPARE)
    return bisect(range(1, limit + 1), False, key=lambda count: seconds(count) > allowed)


def duration(seconds: float) -> str:
    """To two digits, in the unit that people think in."""
    units = ("seconds", 1, 100), ("minutes", 60, 100), ("hours", 3600, 48), ("days", 86_400, 730)
    name, size = next(((n, s) for n, s, most in units if seconds < s * most), ("years", 31_557_600))
    count = float(f"{seconds / size:.2g}")
    return f"{count:,.{1 if count < 10 else 0}f} {name}"
