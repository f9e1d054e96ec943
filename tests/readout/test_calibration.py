import numpy as np
import pytest
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qtorch_perceptron.readout.sampler import SamplerReadout
from qtorch_perceptron.samplers import fake_device


def misreading(zero_as_one, one_as_zero):
    noise = NoiseModel()
    error = ReadoutError([[1 - zero_as_one, zero_as_one], [one_as_zero, 1 - one_as_zero]])
    noise.add_all_qubit_readout_error(error)
    return AerSampler(options={"backend_options": {"noise_model": noise}})


def test_the_error_under_device_noise_is_cut_fourfold(pairs):
    x, w, exact = pairs(30, 64)
    counts = SamplerReadout(fake_device("fez"), shots=4096, seed=0, mitigate=True).count(x, w)
    raw, mitigated = (np.sqrt(np.mean((y - exact) ** 2)) for y in (counts.raw, counts.readouts))
    assert raw > 4 * mitigated
    low, high = counts.interval(0.99)
    assert np.mean((low <= exact) & (exact <= high)) >= 0.7


def test_a_known_damping_is_found_once(pairs):
    x, w, _ = pairs(2, 8)
    readout = SamplerReadout(misreading(0.1, 0.2), seed=0, synthesis="paper", mitigate=True)
    first = readout.count(x, w)
    assert first.damping.scale == pytest.approx(0.7, abs=0.02)
    assert first.damping.offset == pytest.approx(0.1, abs=0.01)
    spent = readout.shots_used
    assert readout.one(x[0].numpy(), w[0].numpy()) > 0.93
    assert (first + readout.last_counts).shots[0] == 2048
    assert readout.shots_used == spent + 1024


def test_a_device_without_signal_is_refused(pairs):
    x, w, _ = pairs(2, 4)
    with pytest.raises(RuntimeError, match="mitigation is impossible"):
        SamplerReadout(misreading(0.5, 0.5), seed=0, mitigate=True)(x, w)
