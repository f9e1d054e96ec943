"""How SamplerReadout treats a sampler and its device."""

import gc
import io
import tracemalloc

import numpy as np
import pytest
import torch
from qiskit import generate_preset_pass_manager
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_machine_learning.primitives import QMLSampler

from qtorch_perceptron import QuantumPerceptronLayer
from qtorch_perceptron.circuits import two_qubit_gates
from qtorch_perceptron.readout import dispatch
from qtorch_perceptron.readout.sampler import SamplerReadout

both_syntheses = pytest.mark.parametrize("synthesis", ["compact", "paper"])
ON_A_DEVICE = {
    "backend": lambda backend: BackendSamplerV2(backend=backend),
    "runtime": RuntimeSampler,
    "aer": AerSampler.from_backend,
}


def spy_on(sampler):
    """The list that every job's PUBs will be added to."""
    jobs, run = [], sampler.run

    def spy(pubs, *, shots):
        jobs.append([SamplerPub.coerce(pub, shots) for pub in pubs])
        return run(pubs, shots=shots)

    sampler.run = spy
    return jobs


@both_syntheses
def test_six_qubits_on_aer_in_one_job(synthesis, pairs):
    x, w, exact = pairs(12, 64)
    sampler = AerSampler()
    jobs = spy_on(sampler)
    readout = SamplerReadout(sampler, shots=2000, seed=0, synthesis=synthesis)
    readouts = readout(x, w)
    np.testing.assert_allclose(readouts, exact, atol=0.04)
    np.testing.assert_allclose(readout.last_counts.hits / 2000, readouts)
    assert len(jobs) == 1
    assert jobs[0][3].circuit == readout.circuit(x[3], w[0])
    assert readout.description == f"{synthesis} circuits on aer_simulator, 2,000 shots"


@both_syntheses
@pytest.mark.parametrize("route", ON_A_DEVICE)
def test_circuits_are_compiled_for_a_noisy_device(route, synthesis, pairs):
    x, w, _ = pairs(2, 8)
    backend = FakeManilaV2()
    sampler = ON_A_DEVICE[route](backend)
    jobs = spy_on(sampler)
    readout = SamplerReadout(sampler, seed=0, synthesis=synthesis)
    full, none = readout(x, w)[:, 0]
    assert 0 < none < 0.35 < 0.6 < full < 0.97
    first = jobs[0][0]
    sent = first.parameter_values.bind_all(first.circuit).flat[0]
    assert sent == readout.circuit(x[0], w[0])
    for item in sent.data:
        on = tuple(sent.find_bit(qubit).index for qubit in item.qubits)
        assert item.name == "barrier" or backend.target.instruction_supported(item.name, on)


@pytest.mark.parametrize(("synthesis", "size"), [("compact", 8), ("paper", 4)])
def test_a_layout_on_a_wider_device(synthesis, size, pairs):
    device = GenericBackendV2(9, coupling_map=CouplingMap.from_line(9), noise_info=False)
    manager = generate_preset_pass_manager(1, device, initial_layout=[5, 7, 6], seed_transpiler=0)
    readout = SamplerReadout(
        AerSampler(), shots=3000, seed=0, synthesis=synthesis, pass_manager=manager
    )
    x, w, exact = pairs(5, size)
    counts = readout.count(x, w)
    np.testing.assert_allclose(counts.readouts, exact, atol=0.03)
    assert (counts.shots == 3000).all()
    assert counts.hits[[0, -1], 0].tolist() == [3000, 0]
    assert readout.circuit(x[0], w[0]).layout.initial_index_layout(True) == [5, 7, 6]


@both_syntheses
def test_equal_pairs_are_built_once_even_across_jobs(synthesis, pairs):
    x, w, exact = pairs(3, 16)
    order = [1, 0, 2, 1, 1, 2, 0, 1]
    sampler = AerSampler()
    jobs = spy_on(sampler)
    readout = SamplerReadout(sampler, seed=0, synthesis=synthesis, max_circuits=3)
    readouts = readout(x[order], w[[0, 0]])
    circuits = [pub.circuit for job in jobs for pub in job]
    assert (len(circuits), len(set(map(id, circuits)))) == (16, 3)
    np.testing.assert_allclose(readouts, exact[order][:, [0, 0]], atol=0.06)
    assert len(readouts[[0, 3, 4, 7]].unique()) > 4


def test_memory_is_bounded_by_the_job(monkeypatch):
    def stop(pubs, *, shots):
        raise KeyboardInterrupt

    sampler = AerSampler()
    monkeypatch.setattr(sampler, "run", stop)
    x, w = torch.randn(300, 4096), torch.randn(300, 4096)
    tracemalloc.start()
    with pytest.raises(KeyboardInterrupt):
        SamplerReadout(sampler, max_circuits=8)(x, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 300 * 4096 / 10


@both_syntheses
def test_fresh_inputs_leave_nothing_behind(synthesis):
    readout, w = SamplerReadout(AerSampler(), shots=1, synthesis=synthesis), torch.ones(1, 32)

    def objects_after(calls):
        for _ in range(calls):
            readout(torch.randn(1, 32), w)
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(5)
    assert objects_after(100) - before < 50


def test_only_long_runs_show_progress(monkeypatch, capsys, pairs):
    x, w, _ = pairs(4, 4)
    readout = SamplerReadout(AerSampler(), max_circuits=1)
    monkeypatch.setattr(dispatch, "PROGRESS_DELAY", 1000)
    readout(x, w)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(dispatch, "PROGRESS_DELAY", 0)
    readout(x, w)
    assert "0/4" in capsys.readouterr().err


def test_a_layer_with_a_pass_manager_can_be_saved():
    manager = generate_preset_pass_manager(2, FakeManilaV2())
    layer = QuantumPerceptronLayer(4, 1, sampler=AerSampler(), pass_manager=manager)
    file = io.BytesIO()
    torch.save(layer, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert torch.equal(loaded.weight, layer.weight)
    with pytest.raises(RuntimeError, match="not saved"):
        loaded(torch.ones(4))


def test_the_estimate_is_what_is_then_sent(pairs):
    x, w, _ = pairs(5, 8)
    sampler = AerSampler.from_backend(FakeManilaV2())
    jobs = spy_on(sampler)
    readout = SamplerReadout(sampler, shots=100, mitigate=True, max_circuits=8)
    cost = readout.estimate(x, w)
    assert jobs == []
    readout(x, w)
    assert (cost.jobs, cost.shots) == (len(jobs), readout.shots_used)
    assert cost.circuits == sum(job[0].size for job in jobs) == 21
    assert cost.two_qubit_gates == two_qubit_gates(jobs[0][0].circuit)
    gate_time = (cost.device_seconds - 2 * cost.jobs) / cost.shots - 250e-6
    assert 1e-6 < gate_time < 20e-6
    assert "circuits: 5, shots: 500, jobs: 1" in str(readout.estimate(x, w))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"synthesis": "short"},
            "synthesis must be 'compact', 'paper' or a Synthesis, got 'short'",
        ),
        ({"shots": 0}, "shots must be"),
        ({"max_circuits": 0}, "max_circuits must be"),
        ({"shot_budget": -1}, "shot_budget must be"),
        ({"time_budget": float("nan")}, "time_budget must be"),
        ({"pack": True, "synthesis": "paper"}, "places compact circuits"),
        ({"max_patches": 3}, "need pack=True"),
        ({"pack": True, "patch_gap": -1}, "patch_gap must be"),
        ({"journal": __file__}, "journal must be a folder"),
        ({"sampler": AerSimulator()}, "wrap a backend in BackendSamplerV2"),
        ({"sampler": "aer"}, "must be a Qiskit SamplerV2"),
        ({"sampler": AerSampler}, "must be a Qiskit SamplerV2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SamplerReadout(**{"sampler": AerSampler(), **options})


@pytest.mark.parametrize(
    ("sampler", "inputs", "message"),
    [
        (AerSampler, torch.tensor([[1.0, torch.nan]]), "NaN"),
        (AerSampler, torch.ones(1, 2**17), "17 qubits .* limit is 16"),
        (StatevectorSampler, torch.ones(1, 2**13), "13 qubits .* limit is 12"),
        (QMLSampler, torch.ones(1, 4), "in place of shots"),
    ],
)
def test_refused_calls(sampler, inputs, message):
    with pytest.raises(ValueError, match=message):
        SamplerReadout(sampler())(inputs, torch.ones_like(inputs))
