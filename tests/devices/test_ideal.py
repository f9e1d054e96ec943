"""Noiseless Aer gives probabilities, and the shots from them fall as those of its sampler do."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, pauli_error
from qiskit_aer.primitives import SamplerV2 as AerSampler
from scipy.linalg import hadamard

from qtorch_perceptron import QuantumPerceptronLayer, samplers
from qtorch_perceptron.devices import provider_for


@pytest.mark.parametrize("qubits", [1, 3, 8, 10])
@pytest.mark.parametrize("precision", ["single", "double"])
def test_every_circuit_runs_on_aer_and_gives_all_its_outcomes(qubits, precision):
    sampler = AerSampler(options={"backend_options": {"precision": precision}})
    layer = QuantumPerceptronLayer(2**qubits, 1, sampler=sampler, shots=4000, seed=0)
    walsh = torch.tensor(hadamard(2**qubits)).float()
    x = layer.weight * walsh[[0, 1, -2]] + torch.randn(3, 2**qubits)
    with patch.object(AerSimulator, "run", autospec=True, side_effect=AerSimulator.run) as run:
        shares = layer.outcomes(x)[:, 0].detach()
    assert (len(run.call_args.args[1]), run.call_args.kwargs["shots"]) == (3, 1)
    exact = (x.sign() * layer.weight @ walsh / 2**qubits) ** 2
    np.testing.assert_allclose(shares, exact, atol=0.03)


def test_equal_circuits_and_later_calls_get_shots_of_their_own():
    def hits(seed):
        options = {"sampler": samplers.aer(), "shots": 100, "seed": seed}
        layer = QuantumPerceptronLayer.from_weights([[1, 1, 1, -1]], **options)
        return np.hstack([layer.counts(torch.ones(150, 4)).hits for _ in range(2)])

    first = hits(0)
    assert first.mean() == pytest.approx(25, abs=0.8)
    assert first.std(0) == pytest.approx([4.33, 4.33], abs=0.8)
    assert abs(np.corrcoef(first.T)[0, 1]) < 0.25
    assert np.array_equal(first, hits(0))
    assert not np.array_equal(first, hits(1))


CIRCUITS = {
    "other qubits, in reverse": lambda c: c.measure([2, 0], [0, 1]),
    "bits in reverse": lambda c: c.measure([0, 2], [1, 0]),
    "one qubit twice": lambda c: c.measure([0, 0], [0, 1]),
    "a bit that is never set": lambda c: c.measure(0, 1),
    "a gate between": lambda c: (c.measure(0, 0), c.h(0), c.measure(0, 1)),
    "a gate after": lambda c: (c.measure([0, 1], [0, 1]), c.x(0)),
    "a reset": lambda c: (c.reset(0), c.measure([0, 1], [0, 1])),
    "an error": lambda c: (
        c.append(pauli_error([("X", 0.5), ("I", 0.5)]), [2]),
        c.measure([2, 0], [0, 1]),
    ),
}


@pytest.mark.parametrize("ending", CIRCUITS)
def test_any_circuit_gives_the_counts_of_aers_sampler(ending):
    circuit = QuantumCircuit(QuantumRegister(3), ClassicalRegister(2, "meas"))
    circuit.ry(2, 0)
    circuit.cx(0, 1)
    CIRCUITS[ending](circuit)
    before = list(circuit.data)
    jobs = (
        provider_for(samplers.aer()).submit([circuit], 4000, seed=0, seconds=0),
        AerSampler(seed=0).run([circuit], shots=4000),
    )
    ours, theirs = (job.result()[0].data.meas.get_counts() for job in jobs)
    assert ours == pytest.approx(theirs, abs=160)
    assert list(circuit.data) == before


def test_a_readout_error_that_is_set_later_counts():
    noise, sampler = NoiseModel(), samplers.aer()
    noise.add_all_qubit_readout_error(ReadoutError([[0.8, 0.2], [0, 1]]))
    layer = QuantumPerceptronLayer(4, 1, sampler=sampler, shots=4000, seed=0)
    assert layer(layer.weight) == 1
    sampler.options.run_options["noise_model"] = noise
    assert layer(layer.weight).item() == pytest.approx(0.64, abs=0.03)


def test_a_subclass_of_aers_sampler_is_called():
    calls = []

    class Watched(AerSampler):
        def run(self, pubs, *, shots=None):
            calls.append(shots)
            return super().run(pubs, shots=shots)

    QuantumPerceptronLayer(4, 1, sampler=Watched(), shots=7)(torch.ones(4))
    assert calls == [7]
