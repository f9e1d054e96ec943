"""What work costs on a device."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Cost:
    """What some work takes. Costs can be added up, and multiplied by a whole number.

    Attributes:
        circuits: The circuits to run. A packed circuit counts once.
        shots: The shots of all circuits together.
        jobs: The jobs that hold the circuits.
        two_qubit_gates: The two-qubit gates of the largest circuit.
        device_seconds: The device's time. It leaves out queueing, and gate times where the sampler
            states none.
    """

    circuits: int = 0
    shots: int = 0
    jobs: int = 0
    two_qubit_gates: int = 0
    device_seconds: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.circuits + other.circuits,
            self.shots + other.shots,
            self.jobs + other.jobs,
            max(self.two_qubit_gates, other.two_qubit_gates),
            self.device_seconds + other.device_seconds,
        )

    def __mul__(self, times: int) -> "Cost":
        return replace(
            self,
            circuits=self.circuits * times,
            shots=self.shots * times,
            jobs=self.jobs * times,
            device_seconds=self.device_seconds * times,
        )

    def __str__(self) -> str:
        return (
            f"circuits: {self.circuits:,}, shots: {self.shots:,}, jobs: {self.jobs:,}, "
            f"two-qubit gates per circuit: {self.two_qubit_gates:,}, "
            f"device time: about {duration(self.device_seconds)}"
        )


def duration(seconds: float) -> str:
    """Seconds, as budgets are given, and then the minutes or hours that people think in."""
    longer = f"{seconds / 60:.1f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"
    return f"{seconds:,.0f} s ({longer})"
