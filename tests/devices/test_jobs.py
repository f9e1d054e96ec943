"""The contract of every provider, with a failure at each step of a job's life.

No job is paid for twice, and no paid result is lost.
"""

import copy
import io
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.result import Result
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler
from stand_ins import (
    REMOTE,
    TOKEN,
    BareSampler,
    CountsBackend,
    Killed,
    ServedSampler,
    remote_sampler,
    restart_client,
)

from qtorch_perceptron import QuantumPerceptronLayer, samplers
from qtorch_perceptron.devices import JobError, Provider, ShotBudgetError, provider_for
from qtorch_perceptron.devices.journal import FolderJournal
from qtorch_perceptron.readout import SamplerReadout

LOCAL = {
    "aer": AerSampler,
    "statevector": StatevectorSampler,
    "aer backend": lambda: BackendSamplerV2(backend=AerSimulator()),
    "runtime": lambda: RuntimeSampler(AerSimulator()),
    "fake device": lambda: samplers.fake_device("manila", scale=0),
}
remote = pytest.mark.parametrize("kind", REMOTE)


@pytest.fixture
def run(kind, cloud, monkeypatch, pairs, tmp_path):
    """Reads three pairs in three jobs, as a new process would, and checks the readouts."""
    x, w, exact = pairs(3, 8)

    def make(journal=tmp_path, **options):
        sampler = LOCAL[kind]() if kind in LOCAL else remote_sampler(kind, cloud, monkeypatch)
        return SamplerReadout(sampler, shots=1000, max_circuits=1, journal=journal, **options)

    def run(readout=None):
        if readout is None:
            restart_client()
        readout = readout or make()
        readouts = readout(x, w)
        np.testing.assert_allclose(readouts, exact, atol=0.06)
        return readouts, readout.shots_used

    run.make = make
    return run


@pytest.mark.parametrize("kind", [*REMOTE, *LOCAL])
def test_a_rerun_sends_nothing(run):
    (first, spent), (again, spent_again) = run(), run()
    assert torch.equal(first, again)
    assert (spent, spent_again) == (3000, 0)


@pytest.mark.parametrize("kind", LOCAL)
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_simulator_goes_on_after_its_finished_jobs(run, error, monkeypatch):
    readout = run.make()
    submit = readout.provider.submit
    calls = iter([submit, lambda *_, **__: (_ for _ in ()).throw(error)])
    monkeypatch.setattr(readout.provider, "submit", lambda *a, **k: next(calls)(*a, **k))
    with pytest.raises((JobError, KeyboardInterrupt)):
        run(readout)
    assert run()[1] == 2000


@remote
@pytest.mark.parametrize("step", ["poll", "download"])
@pytest.mark.parametrize("error", [ConnectionError, KeyboardInterrupt])
@pytest.mark.parametrize("journal", [True, False])
def test_a_repeated_call_fetches_the_job_that_its_error_names(
    run, cloud, step, error, journal, tmp_path
):
    readout = run.make(tmp_path if journal else None, shot_budget=3000)
    cloud.faults[step, 2] = error()
    with pytest.raises((JobError, KeyboardInterrupt), match="job-2"):
        run(readout)
    assert len(cloud.sent) == 2
    assert run(readout)[1] == cloud.shots == 3000


@remote
@pytest.mark.parametrize("step", ["poll", "download"])
def test_a_new_process_fetches_a_pending_job_or_says_that_it_cannot(run, cloud, step, kind):
    cloud.faults[step, 2] = Killed()
    with pytest.raises(Killed):
        run()
    if kind == "bare":
        with pytest.raises(JobError, match=r"cannot fetch job job-2.*delete .*\.json"):
            run()
        assert len(cloud.sent) == 2
    else:
        assert run()[1] == 1000
        assert len(cloud.sent) == 3


@remote
@pytest.mark.parametrize(("step", "out"), [("submit", 1), ("reply", 2)])
@pytest.mark.parametrize("error", [ConnectionError, Killed])
def test_a_job_that_may_be_out_is_sent_again_only_when_asked(run, cloud, step, out, error):
    cloud.faults[step, 2] = error()
    with pytest.raises((JobError, Killed)):
        run()
    with pytest.raises(JobError, match="a job may be out") as caught:
        run()
    assert len(cloud.sent) == out
    Path(str(caught.value).split("delete ")[1]).unlink()
    assert run()[1] == 2000


@remote
def test_a_failed_job_gives_its_cause_and_is_run_again(run, cloud):
    cloud.doomed.add(2)
    with pytest.raises(JobError, match=r"job-2.*the fridge is warm"):
        run()
    assert run()[1] == 2000


@remote
@pytest.mark.parametrize("write", [1, 2, 3], ids=["claim", "id", "counts"])
def test_a_full_disk_loses_no_job(run, cloud, write, monkeypatch):
    original, writes = FolderJournal.write, iter(range(1, 100))

    def fill_up(*args):
        if next(writes) == write:
            raise OSError("No space left on device")
        original(*args)

    monkeypatch.setattr(FolderJournal, "write", fill_up)
    readout = run.make()
    with pytest.raises((JobError, OSError), match="No space" if write == 1 else "job-1.*No space"):
        run(readout)
    assert run(readout)[1] == cloud.shots == 3000


@pytest.mark.parametrize("kind", REMOTE[1:])
def test_two_runs_on_one_journal_pay_once(run, cloud):
    readouts, barrier = [run.make(), run.make()], threading.Barrier(2)

    def race(readout):
        barrier.wait()
        try:
            run(readout)
        except JobError as error:
            assert "a job may be out" in str(error)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(race, readouts))
    run()
    assert len(cloud.sent) == 3


@remote
def test_ctrl_c_during_submission_loses_nothing(run, cloud, monkeypatch):
    accept, interrupted = cloud.accept, threading.Event()

    def handler(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def accept_into_ctrl_c(*args, **facts):
        if not interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait()
        return accept(*args, **facts)

    monkeypatch.setattr(cloud, "accept", accept_into_ctrl_c)
    readout, previous = run.make(), signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(KeyboardInterrupt, match="job-1"):
            run(readout)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert run(readout)[1] == cloud.shots == 3000


@remote
def test_over_budget_nothing_is_submitted(run, cloud):
    readout = run.make(None, shot_budget=5000)
    run(readout)
    message = "needs 3,000 shots, but shot_budget=5,000 has 2,000 left.*shots=666, or 66.6%"
    with pytest.raises(ShotBudgetError, match=message):
        run(copy.deepcopy(readout))
    with pytest.raises(ShotBudgetError, match="needs 68,536 shots"):
        run(run.make(None, shot_budget=5000, mitigate=True))
    assert cloud.shots == 3000


@remote
def test_no_file_holds_a_credential(kind, cloud, monkeypatch):
    sampler = remote_sampler(kind, cloud, monkeypatch)
    layer = QuantumPerceptronLayer(4, 1, sampler=sampler)
    copy.deepcopy(layer)(layer(layer.weight).expand(1, 4))
    assert len(cloud.sent) == 2
    torch.save(layer, file := io.BytesIO())
    assert TOKEN.encode() not in file.getvalue()
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    with pytest.raises(RuntimeError, match=r"not saved.*set_readout"):
        loaded(layer.weight)
    assert loaded.set_readout(sampler=sampler)(layer.weight) == 1


@pytest.mark.parametrize("kind", ["bare", "served", "backend"])
def test_an_unknown_sampler_has_one_default_budget(kind, cloud, monkeypatch, pairs, caplog):
    sampler, (x, w, _) = remote_sampler(kind, cloud, monkeypatch), pairs(6, 4)
    SamplerReadout(sampler)(x, w)
    assert "circuits: 6, shots: 6,144, jobs: 1" in caplog.text
    with pytest.raises(ShotBudgetError, match="shot_budget=10,000 has 3,856 left"):
        SamplerReadout(sampler)(x, w)
    SamplerReadout(sampler, shot_budget=7000)(x, w)
    assert len(cloud.sent) == 2


def test_only_qiskits_own_simulators_are_free(caplog):
    class Forwarder(AerSimulator):
        def run(self, circuits, **options):
            return super().run(circuits, **options)

    assert not provider_for(BackendSamplerV2(backend=Forwarder())).local
    for make in LOCAL.values():
        layer = QuantumPerceptronLayer(4, 1, sampler=make(), shots=10_001)
        assert layer(layer.weight) == 1
    assert "circuits:" not in caplog.text


@pytest.mark.parametrize("synthesis", ["compact", "paper"])
@pytest.mark.parametrize("limited_by", ["option", "backend"])
def test_ten_circuits_at_a_limit_of_three(limited_by, synthesis, cloud, pairs):
    x, w, exact = pairs(10, 16)
    sampler = ServedSampler(cloud)
    sampler.backend.max_circuits = 3 if limited_by == "backend" else None
    options = {"max_circuits": 3 if limited_by == "option" else 7, "synthesis": synthesis}
    readouts = SamplerReadout(sampler, shots=1000, **options)(x, w)
    assert [job.circuits for job in cloud.sent] == [3, 3, 3, 1]
    np.testing.assert_allclose(readouts, exact, atol=0.06)


def test_counts_without_memory_padding_or_equal_totals_give_their_readouts(cloud):
    counts = [{"0x0": 90, "0x1": 10}, {"0x0": 20, "0x7": 79}]
    results = [{"success": True, "shots": 100, "data": {"counts": each}} for each in counts]
    names = dict.fromkeys(("backend_name", "backend_version", "job_id"), "")
    result = Result.from_dict({"success": True, "results": results, **names})
    backend = CountsBackend(cloud)
    backend.run = lambda *_, **__: cloud.job(cloud.accept(result))
    readouts = SamplerReadout(BackendSamplerV2(backend=backend))(torch.ones(2, 8), torch.ones(1, 8))
    assert readouts[:, 0].tolist() == pytest.approx([0.9, 20 / 99])


def test_a_backends_failure_keeps_its_cause():
    backend = AerSimulator(max_memory_mb=1, method="density_matrix")
    with pytest.raises(JobError, match="Insufficient memory"):
        SamplerReadout(BackendSamplerV2(backend=backend))(torch.randn(1, 512), torch.ones(1, 512))


def test_a_provider_of_ones_own(cloud, pairs):
    class Lab(Provider):
        name, shot_budget, rep_delay = "lab", 10**6, 0.01

        def submit(self, pubs, shots, *, seed, seconds):
            return BareSampler(cloud).run(pubs, shots=shots)

    x, w, exact = pairs(20, 4)
    readout = SamplerReadout(Lab(), shots=1000)
    assert readout.estimate(x, w).device_seconds == pytest.approx(202)
    np.testing.assert_allclose(readout(x, w), exact, atol=0.06)
