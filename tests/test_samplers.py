import pickle
import sys
from unittest.mock import Mock

import pytest
import qiskit_ibm_runtime
import torch
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qtorch_perceptron import QuantumPerceptronLayer, samplers


def test_aer_is_noiseless():
    layer = QuantumPerceptronLayer(16, 1, sampler=samplers.aer())
    assert layer(layer.weight) == 1


def test_a_fake_device_has_aers_noise_on_the_qubits_in_use():
    sampler = samplers.fake_device("fake_manila")
    whole = NoiseModel.from_backend(FakeManilaV2())
    for qubits in (2, 3):
        layer = QuantumPerceptronLayer(2**qubits, 1, sampler=sampler, seed=0)
        assert 0.6 < layer(layer.weight) < 0.99
        used = layer.circuit(layer.weight).layout.initial_index_layout(True)
        cut = sampler._backend.options.noise_model
        assert set(cut.noise_qubits) < set(whole.noise_qubits)
        for name, errors in whole._local_quantum_errors.items():
            for on in filter(set(used).issuperset, errors):
                assert cut._local_quantum_errors[name][on] == errors[on]
        for qubit in used:
            assert cut._local_readout_errors[qubit,] == whole._local_readout_errors[qubit,]
    assert torch.equal(pickle.loads(pickle.dumps(layer))(layer.weight), layer(layer.weight))


def test_an_unknown_fake_device_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'fezz'; choose from .*fez, .*manila"):
        samplers.fake_device("fezz")


def test_ibm_uses_the_stored_account_and_no_session(monkeypatch):
    service = Mock()
    device = service.return_value.backend.return_value = FakeManilaV2()
    monkeypatch.setattr(qiskit_ibm_runtime, "QiskitRuntimeService", service)
    sampler = samplers.ibm("ibm_manila")
    service.assert_called_once_with()
    service.return_value.backend.assert_called_once_with("ibm_manila")
    assert sampler.backend() is device
    assert sampler.mode is None


def test_ibm_without_an_account(monkeypatch):
    service = Mock(side_effect=AccountNotFoundError("no account"))
    monkeypatch.setattr(qiskit_ibm_runtime, "QiskitRuntimeService", service)
    with pytest.raises(RuntimeError, match=r"'ibm_fez'.*no account.*save_account"):
        samplers.ibm("ibm_fez")


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "qiskit_ibm_runtime.fake_provider", None)
    with pytest.raises(RuntimeError, match="pip install qiskit-ibm-runtime"):
        samplers.fake_device()
