"""Splitting, budgets, failures and the journal, against a stand-in for a remote provider."""

import copy
import json
import signal
import threading

import numpy as np
import pytest
import torch
from qiskit.primitives import BackendSamplerV2
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qtorch_perceptron.readout.jobs import JobError
from qtorch_perceptron.readout.sampler import SamplerReadout, ShotBudgetError


@pytest.mark.parametrize("synthesis", ["compact", "paper"])
@pytest.mark.parametrize("limited_by", ["option", "backend"])
def test_ten_circuits_at_a_limit_of_three(limited_by, synthesis, provider, pairs):
    x, w, exact = pairs(10, 16)
    provider.backend().max_circuits = 3 if limited_by == "backend" else None
    limit = 3 if limited_by == "option" else 7
    readout = SamplerReadout(provider, shots=2000, synthesis=synthesis, max_circuits=limit)
    readouts = readout(x, w)
    assert [job.circuits for job in provider.submitted] == [3, 3, 3, 1]
    assert readouts[0] == 1
    assert provider.submitted[0].result()[0].data.meas.num_shots == 2000
    np.testing.assert_allclose(readouts, exact, atol=0.04)


def test_a_job_stays_under_ten_million_executions(provider, pairs):
    x, w, _ = pairs(25, 4)
    assert SamplerReadout(provider, shots=10**6).estimate(x, w).jobs == 3


def test_over_budget_nothing_is_submitted(provider, pairs):
    x, w, _ = pairs(4, 4)
    readout = SamplerReadout(provider, shots=100, shot_budget=700, max_circuits=1)
    readout(x, w)
    with pytest.raises(ShotBudgetError, match="needs 400 shots, but shot_budget=700 has 300 left"):
        readout(x, w)
    assert len(provider.submitted) == 4
    readout(x[:3], w)
    assert readout.shots_used == 700


def test_calibration_counts_against_the_budget(provider, pairs):
    x, w, _ = pairs(1, 4)
    with pytest.raises(ShotBudgetError):
        SamplerReadout(provider, shot_budget=5000, mitigate=True)(x, w)
    assert provider.submitted == []


def test_only_a_remote_backend_has_a_default_budget_and_logs_the_cost(provider, pairs, caplog):
    x, w, _ = pairs(1000, 4)
    with pytest.raises(ShotBudgetError, match="1,000,000"):
        SamplerReadout(provider)(x, w)
    assert provider.submitted == []
    assert "remote: circuits: 1,000, shots: 1,024,000, jobs: 1" in caplog.text
    caplog.clear()
    local = SamplerReadout(AerSampler())
    local(x[:1], w)
    assert local.shot_budget is None
    assert "circuits" not in caplog.text


@pytest.mark.parametrize("restart", [True, False])
@pytest.mark.parametrize("error", [TimeoutError("too slow"), KeyboardInterrupt()])
def test_a_rerun_pays_for_no_job_twice(error, restart, provider, pairs, tmp_path):
    x, w, exact = pairs(5, 16)
    options = {"shots": 2000, "max_circuits": 1, "journal": tmp_path, "shot_budget": 10_000}
    readout = SamplerReadout(provider, **options)
    provider.failures[3] = error, "RUNNING"
    with pytest.raises((JobError, KeyboardInterrupt), match=str(error) or None):
        readout(x, w)
    assert len(provider.submitted) == 3
    if restart:
        provider.restart_client()
        readout = SamplerReadout(provider, **options)
    np.testing.assert_allclose(readout(x, w), exact, atol=0.04)
    assert len(provider.submitted) == 5
    assert provider.fetched == (["job-3"] if restart else [])
    assert readout.shots_used == (4000 if restart else 10_000)


def test_a_rerun_reuses_its_calibration(provider, pairs, tmp_path):
    x, w, _ = pairs(2, 4)
    provider.failures[2] = TimeoutError(), "RUNNING"
    with pytest.raises(JobError, match="a rerun will fetch it"):
        SamplerReadout(provider, mitigate=True, journal=tmp_path)(x, w)
    provider.restart_client()
    SamplerReadout(provider, mitigate=True, journal=tmp_path)(x, w)
    assert [job.circuits for job in provider.submitted] == [16, 2]


@pytest.mark.parametrize("remote", [True, False])
def test_ctrl_c_during_submission_loses_nothing(remote, provider, pairs, tmp_path):
    x, w, _ = pairs(2, 4)
    sampler = provider if remote else AerSampler()
    run, submissions, interrupted = sampler.run, [], threading.Event()

    def handler(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def run_into_ctrl_c(pubs, *, shots):
        submissions.append(run(pubs, shots=shots))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait()
        return submissions[-1]

    sampler.run = run_into_ctrl_c
    previous = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            SamplerReadout(sampler, journal=tmp_path)(x, w)
    finally:
        signal.signal(signal.SIGINT, previous)
    provider.restart_client()
    sampler.run = lambda *args, **kwargs: pytest.fail("submitted again")
    assert SamplerReadout(sampler, journal=tmp_path)(x, w)[:, 0].tolist() == [1, 0]


def test_a_journal_never_replays_shots_as_new_ones(provider, pairs, tmp_path, caplog):
    x, w, _ = pairs(3, 8)
    x = x[[1, 1]]

    def three_calls():
        readout = SamplerReadout(provider, journal=tmp_path, max_circuits=1)
        return torch.cat([readout(x, w), readout(x, w), copy.deepcopy(readout)(x, w)])

    first = three_calls()
    assert len(provider.submitted) == 6
    assert torch.equal(three_calls(), first)
    assert len(provider.submitted) == 6
    assert "taken from the journal" in caplog.text


@pytest.mark.parametrize("change", [{"seed": 1}, {"shots": 99}, {"synthesis": "paper"}, "input"])
def test_other_work_does_not_meet_a_journalled_job(change, provider, pairs, tmp_path):
    x, w, _ = pairs(2, 4)
    options = {"journal": tmp_path, "seed": 0}
    SamplerReadout(provider, **options)(x, w)
    if change == "input":
        x, change = x.flip(0), {}
    SamplerReadout(provider, **options | change)(x, w)
    assert len(provider.submitted) == 2


def test_a_failed_job_gives_its_cause_and_is_run_again(provider, pairs, tmp_path):
    x, w, _ = pairs(2, 4)
    readout = SamplerReadout(provider, journal=tmp_path)
    provider.failures[1] = OSError("the fridge is warm"), "ERROR"
    with pytest.raises(JobError, match="the fridge is warm"):
        readout(x, w)
    assert readout(x, w)[0] == 1
    assert len(provider.submitted) == 2


def test_backend_sampler_does_not_hide_the_cause():
    backend = AerSimulator(max_memory_mb=1, method="density_matrix")
    with pytest.raises(JobError, match="Insufficient memory"):
        SamplerReadout(BackendSamplerV2(backend=backend))(torch.randn(1, 512), torch.ones(1, 512))
    assert "run" not in vars(backend)


def test_a_job_that_cannot_be_fetched_is_not_paid_for_again(provider, pairs, tmp_path):
    x, w, _ = pairs(2, 4)
    provider.failures[1] = TimeoutError(), "RUNNING"
    with pytest.raises(JobError):
        SamplerReadout(provider, journal=tmp_path)(x, w)
    provider.restart_client()
    provider.submitted.clear()
    with pytest.raises(JobError, match=r"cannot fetch job job-1.*delete .*\.json"):
        SamplerReadout(provider, journal=tmp_path)(x, w)
    assert provider.submitted == []


def test_the_journals_format(provider, pairs, tmp_path):
    x, w, _ = pairs(2, 4)
    SamplerReadout(provider, shots=10, journal=tmp_path / "new")(x, w)
    (path,) = (tmp_path / "new").iterdir()
    stored = {"format": 1, "job_id": "job-1", "hits": [10, 0], "shots": [10, 10]}
    assert json.loads(path.read_text()) == stored
    for text in (json.dumps(stored | {"format": 2}), json.dumps(stored)[:20], "[]"):
        path.write_text(text)
        with pytest.raises(ValueError, match=f"cannot read the journal entry .*{path.name}"):
            SamplerReadout(provider, shots=10, journal=path.parent)(x, w)
    assert len(provider.submitted) == 1
