"""IBM's real client, over a service in memory."""

import numpy as np
import pytest
import torch
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler
from qiskit_ibm_runtime.server_side.sampler import SamplerV2 as ServerSideSampler
from stand_ins import http_error

from qtorch_perceptron import QuantumPerceptronLayer, samplers
from qtorch_perceptron.circuits import two_qubit_gates
from qtorch_perceptron.devices import Budget, JobError, ShotBudgetError, provider, provider_for
from qtorch_perceptron.qiskit_ml import encode, fidelity_kernel, to_sampler_qnn
from qtorch_perceptron.readout import SamplerReadout

pytestmark = pytest.mark.usefixtures("ibm")


def bill(cloud, backend, rep_delay):
    """IBM's formula, on what its client was sent."""
    return sum(
        2
        + sum(
            item.size() * job.shots * (rep_delay + item.circuit.estimate_duration(backend.target))
            for item in job.items
        )
        for job in cloud.sent
    )


@pytest.mark.parametrize(
    ("name", "rep_delay", "options"),
    [
        ("ibm_fez", 250e-6, {"mitigate": True, "max_circuits": 9}),
        ("ibm_fez", 250e-6, {"synthesis": "paper"}),
        ("ibm_fez", 250e-6, {"pack": True, "max_patches": 3}),
        ("ibm_miami", 4e-3, {}),
    ],
)
def test_the_estimate_is_what_the_client_sends(name, rep_delay, options, cloud, pairs):
    x, w, exact = pairs(4, 8)
    sampler = samplers.ibm(name)
    readout = SamplerReadout(sampler, shots=2000, **options)
    cost = readout.estimate(x, w)
    assert cloud.sent == []
    np.testing.assert_allclose(readout(x, w), exact, atol=0.05)
    assert (cost.jobs, cost.shots) == (len(cloud.sent), cloud.shots)
    assert cost.circuits == sum(job.circuits for job in cloud.sent)
    assert cost.device_seconds == pytest.approx(bill(cloud, sampler.backend(), rep_delay))
    gates = [two_qubit_gates(item.circuit) for item in cloud.sent[-1].items]
    assert cost.two_qubit_gates == round(np.mean(gates))
    assert [job["id"] for job in readout.methods()["jobs"]][-1] == f"job-{cost.jobs}"


def test_device_time_is_budgeted_by_the_backends_own_delay(cloud):
    x, sampler = torch.randn(900, 64), samplers.ibm("ibm_miami")
    layer = QuantumPerceptronLayer(64, 1, sampler=sampler)
    assert layer.estimate(x).device_seconds == pytest.approx(3700, abs=15)
    with pytest.raises(ShotBudgetError, match=r"61\.\d minutes.*time_budget=300.*shots=82,"):
        layer(x)
    fake = QuantumPerceptronLayer(64, 1, sampler=samplers.fake_device("miami"))
    assert fake.estimate(x).device_seconds == pytest.approx(3700, abs=15)
    sampler.options.execution.rep_delay = 1e-3
    assert layer.estimate(x).device_seconds == pytest.approx(930, abs=15)
    assert cloud.sent == []


def test_each_job_is_capped_at_what_is_left_of_the_budget(ibm, cloud, pairs):
    x, w, _ = pairs(3, 4)
    sampler = samplers.ibm("ibm_manila")
    before = sampler.options.model_dump()
    ibm.usage = {"job-1": 40, "job-2": 59}
    with pytest.raises(ShotBudgetError, match=r"the next job .* has 1 s left.*results so far"):
        SamplerReadout(sampler, time_budget=100, max_circuits=1)(x, w)
    assert sampler.options.model_dump() == before
    SamplerReadout(sampler)(x, w)
    sampler.options.max_execution_time = 7
    SamplerReadout(sampler)(x, w)
    assert [job.max_execution_time for job in cloud.sent] == [100, 60, 300, 7]


@pytest.mark.parametrize(
    "twirling",
    [
        {"num_randomizations": 32, "shots_per_randomization": 100},
        {"num_randomizations": 8},
        {"shots_per_randomization": 50},
        {},
    ],
)
def test_twirled_shots_are_counted(twirling, cloud, pairs):
    x, w, _ = pairs(2, 4)
    backend = samplers.ibm("ibm_manila").backend()
    readout = SamplerReadout(
        RuntimeSampler(backend, {"twirling": {"enable_gates": True, **twirling}}), shots=70
    )
    cloud.faults["poll", 1] = ConnectionError()  # The stand-in runs no twirled circuits.
    with pytest.raises(JobError):
        readout(x, w)
    assert readout.estimate(x, w).shots == readout.budget.spent.shots == cloud.shots > 140


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_server_side_sampler_is_priced_and_left_alone(cloud):
    sampler = ServerSideSampler(samplers.ibm("ibm_miami").backend())
    device = provider_for(sampler)
    device._copy().options.max_execution_time = 5
    assert not sampler.options.max_execution_time
    assert (device.time_budget, device.rep_delay, device.shots_run(70)) == (300, 4e-3, 70)


def test_jobs_stay_inside_every_limit(cloud, monkeypatch, pairs):
    sampler = samplers.ibm("ibm_fez")

    def jobs(circuits, size, shots):
        x, w = torch.ones(circuits, size), torch.ones(1, size)
        return SamplerReadout(sampler, shots=shots).estimate(x, w).jobs

    assert [jobs(circuits, 4, 10**6) for circuits in (10, 11)] == [1, 2]
    sampler.options.execution.rep_delay = 4e-3
    assert jobs(4, 4, 10**6) == 2  # A job ends after three hours.
    sampler.options.execution.rep_delay = None
    # The busiest of six qubits takes some 400 instructions a circuit.
    assert [jobs(circuits, 64, 1) for circuits in (40_000, 80_000)] == [1, 2]
    x, w, _ = pairs(200, 16)
    monkeypatch.setattr(provider, "PAYLOAD_BYTES", 20_000)
    SamplerReadout(sampler, shots=1)(x, w)
    assert len(cloud.sent) == 2
    assert max(job.bytes for job in cloud.sent) < 20_000


@pytest.mark.parametrize(("status", "refused"), [(403, True), (502, False), (-1, False)])
def test_only_a_refusal_frees_a_job_to_be_sent_again(status, refused, cloud, pairs):
    x, w, _ = pairs(2, 4)
    readout = SamplerReadout(samplers.ibm("ibm_manila"))
    cloud.faults["submit", 1] = http_error(status)
    with pytest.raises(JobError, match="refused" if refused else "may be out"):
        readout(x, w)
    assert readout.budget.spent.shots == (0 if refused else 2048)


def test_an_interrupted_run_finishes_on_the_qubits_that_it_started_on(ibm, cloud, pairs, tmp_path):
    x, w, exact = pairs(4, 8)

    def readout(**options):
        return SamplerReadout(samplers.ibm("ibm_fez"), mitigate=True, max_circuits=16, **options)

    def qubits(job):
        return {
            job.items[0].circuit.find_bit(item.qubits[0]).index
            for item in job.items[0].circuit.data
            if item.name == "measure"
        }

    cloud.faults["poll", 1] = ConnectionError()
    with pytest.raises(JobError):
        readout(journal=tmp_path)(x, w)
    started = qubits(cloud.sent[0])
    ibm.sx_errors = dict.fromkeys(started, 1)
    with pytest.raises(JobError, match="no longer has in service"):
        readout(journal=tmp_path)(x, w)
    ibm.sx_errors = dict.fromkeys(started, 0.05)
    np.testing.assert_allclose(readout(journal=tmp_path)(x, w), exact, atol=0.05)
    assert [qubits(job) for job in cloud.sent] == [started, started]
    readout()(x, w)
    assert len(cloud.sent) == 4
    assert not (qubits(cloud.sent[2]) | qubits(cloud.sent[3])) & started


def test_one_budget_counts_a_layer_its_qnn_and_a_kernel(cloud):
    sampler = samplers.ibm("ibm_manila")
    sampler.options.default_shots = 500
    layer, x = QuantumPerceptronLayer(4, 1, sampler=sampler), torch.randn(5, 4)
    qnn, kernel = to_sampler_qnn(layer, sampler), fidelity_kernel(4, sampler)
    np.testing.assert_allclose(qnn.forward(encode(x), None)[:, 1:], layer(x).detach(), atol=0.1)
    np.testing.assert_allclose(
        kernel.evaluate(encode(x)), (x.sign() @ x.sign().T / 4) ** 2, atol=0.1
    )
    assert layer.readout.budget.spent.shots == cloud.shots
    many = encode(torch.randn(3000, 4))
    with pytest.raises(ShotBudgetError, match="time_budget=300"):
        qnn.forward(many, None)
    with pytest.raises(ShotBudgetError, match="shot_budget=100"):
        fidelity_kernel(4, sampler, budget=Budget(shots=100)).evaluate(encode(x))
    assert len(cloud.sent) == 3


def test_a_qnns_call_is_split_into_jobs(cloud, monkeypatch):
    monkeypatch.setattr(provider, "EXECUTIONS", 10_000)
    layer, x = QuantumPerceptronLayer(4, 1), torch.randn(5, 4)
    output = to_sampler_qnn(layer, samplers.ibm("ibm_manila")).forward(encode(x), None)
    assert [job.circuits for job in cloud.sent] == [2, 2, 1]
    np.testing.assert_allclose(output[:, 1:], layer(x).detach(), atol=0.05)


def test_a_paid_instance_pays_only_when_it_is_named(ibm, caplog):
    assert samplers.ibm("ibm_manila").mode is None
    assert ibm.service_arguments == {"instance": None, "plans_preference": ["open"]}
    assert "billed to the instance free-instance" in caplog.text
    samplers.ibm("ibm_manila", instance="lab")
    assert ibm.service_arguments["instance"] == "lab"
