"""What a call would cost on a device."""

from dataclasses import dataclass

import numpy as np

from qtorch_perceptron.circuits.programs import Program, two_qubit_gates
from qtorch_perceptron.readout.device import Device
from qtorch_perceptron.readout.workload import Workload

# IBM's rule of thumb for a job's fixed time and for the rest between two shots.
SECONDS_PER_JOB = 2.0
SECONDS_BETWEEN_SHOTS = 250e-6


@dataclass(frozen=True)
class Cost:
    """What a call would send. ``shots`` is the total, and ``two_qubit_gates`` is per circuit.

    ``device_seconds`` leaves out queueing, and gate times where the sampler states none.
    """

    circuits: int
    shots: int
    jobs: int
    two_qubit_gates: int
    device_seconds: float

    def __str__(self) -> str:
        return (
            f"circuits: {self.circuits:,}, shots: {self.shots:,}, jobs: {self.jobs:,}, "
            f"two-qubit gates per circuit: {self.two_qubit_gates:,}, "
            f"device time: about {self.device_seconds:,.1f} s"
        )


def estimate_cost(workloads: list[Workload], program: Program, device: Device) -> Cost:
    """The paper's circuits differ from pair to pair, so a few of them stand for all."""
    workloads = [workload for workload in workloads if len(workload)]
    if not workloads:
        return Cost(0, 0, 0, 0, 0.0)
    last = workloads[-1]
    step = -(-len(last) // (4 if program.synthesis == "paper" else 1))
    circuits = list(map(program.circuit, *last.signs(slice(None, None, step))))
    gates = round(float(np.mean([two_qubit_gates(circuit) for circuit in circuits])))
    duration = float(np.mean([device.duration(circuit) for circuit in circuits]))
    shots = sum(len(workload) * workload.shots for workload in workloads)
    jobs = sum(len(workload.jobs()) for workload in workloads)
    seconds = jobs * SECONDS_PER_JOB + shots * (SECONDS_BETWEEN_SHOTS + duration)
    return Cost(sum(map(len, workloads)), shots, jobs, gates, seconds)
