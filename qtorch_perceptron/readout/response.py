"""All that is known of a calibrated device: enough to draw it, and to forecast a run on it."""

from dataclasses import dataclass

from qtorch_perceptron.circuits.parity import Edges
from qtorch_perceptron.circuits.placement import Placement
from qtorch_perceptron.devices.provider import REP_DELAY
from qtorch_perceptron.readout.calibration import Calibration


@dataclass(frozen=True)
class Response:
    """How a device runs the circuits of one width.

    Args:
        device: Its name.
        calibration: What its patches were measured to do.
        side_by_side: The pairs that one of its circuits holds.
        placement: The calibration's patches, where it has a chip.
        couplings: Those of the whole chip.
        seconds_a_shot: The pause between two shots, and the gates where it states their times.
    """

    device: str
    calibration: Calibration
    side_by_side: int = 1
    placement: Placement = ()
    couplings: Edges = ()
    seconds_a_shot: float = REP_DELAY
