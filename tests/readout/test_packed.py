"""Many pairs in one circuit, all outcomes of each, and the noise model that stands in for both."""

import json

import numpy as np
import pytest
import torch
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime.fake_provider import FakeFez
from scipy.linalg import hadamard
from stand_ins import install_ibm

from qtorch_perceptron import QuantumConv2d, QuantumPerceptronLayer, samplers
from qtorch_perceptron.readout import NoisyReadout, Readout, SamplerReadout, make_readout

pytestmark = pytest.mark.filterwarnings("ignore:.*has no QubitProperties")


def rms(values, expected):
    return float(np.sqrt(np.mean((np.asarray(values) - np.asarray(expected)) ** 2)))


def small_device():
    line = GenericBackendV2(9, coupling_map=CouplingMap.from_line(9), noise_info=False)
    return BackendSamplerV2(backend=line)


def digit_products(all_digits, count):
    """Pairs of images as signs, each times a Walsh function, so that any outcome can be likely."""
    signs = np.where(all_digits[0] >= 8, 1, -1)
    twists = hadamard(64)[np.arange(count) % 3 * np.arange(count) % 64]
    return torch.tensor(signs[:count] * signs[100 : 100 + count] * twists).float()


class Inner(Readout):
    description = "inner products"

    def __call__(self, inputs, weights):
        return (inputs.sign() @ weights.sign().T / weights.shape[1]) ** 2


OUTCOME_READOUTS = {
    "exact": dict,
    "one's own": lambda: {"readout": Inner()},
    "simulated": lambda: {"shots": 4000},
    "no noise": lambda: {"noise": 0.0, "shots": 4000},
    "aer": lambda: {"sampler": AerSampler(), "shots": 4000},
    "statevector": lambda: {"sampler": StatevectorSampler(), "shots": 4000},
    "packed and simulated whole": lambda: {"sampler": small_device(), "shots": 4000, "pack": True},
    "packed and noisy": lambda: {
        "sampler": samplers.fake_device("guadalupe"),
        "shots": 4000,
        "pack": True,
    },
    "modelled": lambda: {"noise": "guadalupe", "shots": 4000, "pack": True},
}


@pytest.mark.parametrize("kind", OUTCOME_READOUTS)
def test_every_outcome_is_another_neurons_readout(kind):
    signs = torch.randn(7, 8).sign()[[0, 1, 2, 0, 3, 4, 5, 6]]
    readout = make_readout(**OUTCOME_READOUTS[kind](), seed=0)
    expected = (signs.numpy() @ hadamard(8) / 8) ** 2
    np.testing.assert_allclose(readout.outcomes(signs), expected, atol=0.05)
    np.testing.assert_allclose(readout(signs, torch.ones(1, 8)), expected[:, :1], atol=0.05)
    assert readout.outcomes(signs[:0]).shape == (0, 8)


def test_a_packed_circuit_that_is_simulated_whole_holds_three_pairs(pairs):
    x, w, exact = pairs(7, 8)
    readout = SamplerReadout(small_device(), pack=True, shots=4096, seed=0)
    np.testing.assert_allclose(readout(x, w), exact, atol=0.03)
    assert readout.shots_used == (16 + 3) * 4096
    assert readout.circuit(x[0], w[0]).count_ops()["measure"] == 9


def test_packing_cuts_the_executions_on_fez(all_digits):
    x, w = digit_products(all_digits, 1000), torch.randn(10, 64)
    device = samplers.fake_device("fez")
    plain, packed = (
        SamplerReadout(device, shots=2048, pack=pack).estimate(x, w).shots for pack in (False, True)
    )
    assert plain > 20 * packed


def test_each_patch_is_corrected_by_its_own_calibration(pairs):
    device = samplers.fake_device("guadalupe")
    for qubit in range(8):
        device.target["measure"][qubit,].error = 0.08
    x, w, exact = pairs(12, 8)
    counts = SamplerReadout(device, pack=True, shots=4000, seed=0).count(x[[0] * 12], w)
    assert np.ptp(counts.raw) > 0.15
    assert counts.readouts.min() > 0.96
    assert rms(SamplerReadout(device, pack=True, shots=4000, seed=0)(x, w), exact) < 0.02


def test_a_patch_that_has_lost_its_signal_gets_no_work(monkeypatch, pairs):
    api = install_ibm(monkeypatch, noise=0.5)
    readout = SamplerReadout(samplers.ibm("ibm_guadalupe"), pack=True, max_patches=3)
    readout.prepare(3)
    drifted = samplers.fake_device("guadalupe")
    for qubit in readout.methods()["circuits"][0]["patches"][1]:
        drifted.target["measure"][qubit,].error = 0.45
    monkeypatch.setattr("stand_ins._simulator", lambda *_: drifted)
    x, w, exact = pairs(6, 8)
    np.testing.assert_allclose(readout(x, w), exact, atol=0.06)
    assert [job.circuits for job in api.cloud.sent] == [16, 3]


def test_a_packed_convolution():
    conv, images = QuantumConv2d(1, 2, 2, seed=0), torch.randn(2, 1, 3, 3)
    exact = conv(images)
    conv.set_readout(sampler=samplers.fake_device("guadalupe"), pack=True, shots=4096, seed=0)
    torch.testing.assert_close(conv(images), exact, atol=0.05, rtol=0)
    assert conv.readout.shots_used <= (16 + 4) * 4096


def test_a_whole_chip_is_refused_where_it_cannot_be_split():
    with pytest.raises(ValueError, match=r"150 qubits.*fake_device, or set max_patches"):
        SamplerReadout(BackendSamplerV2(backend=FakeFez()), pack=True).prepare(6)


def test_the_papers_circuit_has_one_outcome():
    with pytest.raises(ValueError, match="use synthesis='compact'"):
        SamplerReadout(AerSampler(), synthesis="paper").outcomes(torch.ones(1, 4))


def test_the_noise_model_predicts_aers_readouts_of_other_patterns(all_digits):
    signs, w = digit_products(all_digits, 24), torch.ones(1, 64)
    device, model = (
        SamplerReadout(samplers.fake_device(), shots=10_000, seed=0),
        NoisyReadout("fez", shots=10**6, seed=0),
    )
    measured = device.outcomes(signs)
    exact = make_readout().outcomes(signs)
    assert rms(model(signs, w), measured[:, :1]) < 0.01 < rms(exact[:, 0], measured[:, 0]) / 2
    assert (model.outcomes(signs) - measured).abs().sum(1).mean() / 2 < 0.05
    assert model.description.startswith("a noise model of fake_fez with no circuits")


def test_an_error_rate_is_a_devices_average_gate_error(pairs):
    x, w, _ = pairs(9, 16)
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.04, 2), "cx")
    aer = AerSampler(options={"backend_options": {"noise_model": noise}})
    measured = SamplerReadout(aer, shots=20_000, seed=0)(x, w)
    assert rms(NoisyReadout(0.03, shots=10**6, seed=0)(x, w), measured) < 0.01


def test_a_saved_calibration_gives_its_devices_response(tmp_path, pairs):
    x, w, exact = pairs(20, 8)
    device = SamplerReadout(samplers.fake_device("guadalupe", 4), pack=True, shots=20_000, seed=0)
    counts = device.count(x, w)
    (tmp_path / "methods.json").write_text(json.dumps(device.methods()))
    modelled = NoisyReadout(tmp_path, pack=True, shots=10**6, seed=0).count(x, w)
    assert rms(modelled.raw, counts.raw) < 0.01 < rms(exact, counts.raw) / 5
    with pytest.raises(ValueError, match="is for 3 qubits, and these neurons have 2"):
        QuantumPerceptronLayer(4, 1, noise=str(tmp_path / "methods.json"))(torch.ones(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "fezz"}, "no fake device is named"),
        ({"noise": 1.5}, "error rate"),
        ({"noise": True}, "noise must be"),
        ({"noise": __file__}, "holds no calibration"),
        ({"noise": 0.01, "sampler": AerSampler()}, "drop one of the two"),
        ({"noise": 0.01, "synthesis": "paper"}, "compact circuit"),
        ({"noise": 0.01, "journal": "jobs"}, "needs a sampler"),
        ({"pack": True}, "needs a sampler"),
        ({"readout": Inner(), "shots": 5}, "belongs in the readout"),
        ({"readout": "exact"}, "must be a Readout"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        make_readout(**options)


def test_wide_neurons_are_refused_quickly():
    with pytest.raises(ValueError, match="limit is 8 qubits"):
        NoisyReadout("fez").prepare(9)
