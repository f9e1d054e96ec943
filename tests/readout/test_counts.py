import numpy as np
import pytest
from scipy.stats import binomtest

from qtorch_perceptron.readout.counts import Counts, Damping


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_interval_is_wilsons(hits):
    expected = binomtest(hits, 40).proportion_ci(0.9, method="wilson")
    low, high = Counts(np.array([hits]), np.array([40])).interval(0.9)
    assert [low[0], high[0]] == pytest.approx([expected.low, expected.high], abs=1e-12)


def test_counts_add_up_and_undo_the_damping():
    damping = Damping(scale=0.5, offset=0.1)
    first, second = (Counts(np.array([hits]), np.array([100]), damping) for hits in (30, 40))
    total = first + second
    assert (total.raw[0], total.readouts[0]) == pytest.approx((0.35, 0.5))
    other = Counts(np.array([150]), np.array([300]), Damping(scale=1.0))
    assert (total + other).readouts[0] == pytest.approx(0.5)
