import sys
from unittest.mock import Mock

import pytest
import qiskit_ibm_runtime
from qiskit_ibm_runtime.accounts import AccountNotFoundError

from qtorch_perceptron import QuantumPerceptronLayer, samplers


def test_aer_is_noiseless():
    layer = QuantumPerceptronLayer(16, 1, sampler=samplers.aer())
    assert layer(layer.weight) == 1


def test_an_unknown_fake_device_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'fezz'; choose from .*fez, .*manila"):
        samplers.fake_device("fezz")


def test_ibm_without_an_account(monkeypatch):
    service = Mock(side_effect=AccountNotFoundError("no account"))
    monkeypatch.setattr(qiskit_ibm_runtime, "QiskitRuntimeService", service)
    with pytest.raises(RuntimeError, match=r"'ibm_fez'.*no account.*save_account"):
        samplers.ibm("ibm_fez")


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "qiskit_ibm_runtime.fake_provider", None)
    with pytest.raises(RuntimeError, match="pip install qiskit-ibm-runtime"):
        samplers.fake_device()
