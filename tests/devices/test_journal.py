"""What a journal entry belongs to, and the formats that users have stored."""

import copy
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit import generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2 as AerSampler
from stand_ins import BareSampler, ServedSampler, restart_client

from qtorch_perceptron import QuantumPerceptronLayer, samplers
from qtorch_perceptron.devices import JobError
from qtorch_perceptron.readout import SamplerReadout

STORED = Path(os.environ.get("QTORCH_PERCEPTRON_DATA", "none")).parent / "stored" / "format1"


def noisy_aer(error, where="backend_options"):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(error, 2), "cx")
    return AerSampler(options={where: {"noise_model": noise}})


@pytest.mark.parametrize("where", ["backend_options", "run_options"])
def test_each_noise_model_has_entries_of_its_own(where, tmp_path):
    def read(error):
        options = {"journal": tmp_path, "seed": 0, "shots": 4000}
        layer = QuantumPerceptronLayer(16, 1, sampler=noisy_aer(error, where), **options)
        return layer(layer.weight).item(), layer.readout.shots_used

    first = [read(error) for error in (0.001, 0.05, 0.3)]
    assert [readout for readout, _ in first] == pytest.approx([0.985, 0.668, 0.105], abs=0.03)
    assert read(0.05) == (first[1][0], 0)


def test_a_fake_devices_errors_are_part_of_its_entries(tmp_path):
    def spent(scale, worse=False):
        sampler = samplers.fake_device("manila", scale)
        if worse:
            sampler.target["measure"][0,].error = 0.2
        layer = QuantumPerceptronLayer(4, 1, sampler=sampler, journal=tmp_path, seed=0)
        layer(layer.weight)
        return layer.readout.shots_used

    assert [spent(1), spent(2), spent(1, worse=True), spent(1)] == [1024, 1024, 1024, 0]


def test_a_journal_never_replays_shots_as_new_ones(cloud, pairs, tmp_path, caplog):
    x, w, _ = pairs(3, 8)

    def three_calls():
        readout = SamplerReadout(BareSampler(cloud), journal=tmp_path, max_circuits=1, shots=500)
        return torch.cat(
            [read(x[[1, 1]], w) for read in (readout, readout, copy.deepcopy(readout))]
        )

    first = three_calls()
    assert torch.equal(three_calls(), first)
    assert len(cloud.sent) == 6
    assert "taken from the journal" in caplog.text


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"shots": 99}, {"synthesis": "paper"}, "input", "options", "layout"],
    ids=str,
)
def test_other_work_does_not_meet_a_journalled_job(change, cloud, pairs, tmp_path):
    x, w, _ = pairs(2, 4)
    sampler = ServedSampler(cloud)
    sampler.options = {"decoupling": False}

    def on(*layout):
        return generate_preset_pass_manager(1, target=sampler.backend.target, initial_layout=layout)

    options = {
        "journal": tmp_path,
        "seed": 0,
        "pass_manager": on(0, 1) if change == "layout" else None,
    }
    SamplerReadout(sampler, **options)(x, w)
    if change == "options":
        sampler.options["decoupling"] = True
    options |= {"pass_manager": on(2, 3)} if change == "layout" else {}
    options |= change if isinstance(change, dict) else {}
    SamplerReadout(sampler, **options)(x.flip(0) if change == "input" else x, w)
    assert len(cloud.sent) == 2


def test_a_pending_job_is_not_abandoned_for_another_compilation(cloud, pairs, tmp_path):
    (x, w, _), sampler = pairs(2, 4), ServedSampler(cloud)

    def read(*layout):
        manager = generate_preset_pass_manager(
            1, target=sampler.backend.target, initial_layout=layout
        )
        return SamplerReadout(sampler, journal=tmp_path, pass_manager=manager)(x, w)

    cloud.faults["poll", 1] = TimeoutError()
    for layout, message in [((0, 1), "rerun will fetch it"), ((2, 3), "job-1 is out")]:
        with pytest.raises(JobError, match=message):
            read(*layout)
    assert read(0, 1)[:, 0].tolist() == [1, 0]
    assert len(cloud.sent) == 1


def test_a_rerun_keeps_its_calibration_and_may_change_its_job_size(cloud, pairs, tmp_path):
    x, w, exact = pairs(40, 4)
    options = {"mitigate": True, "journal": tmp_path, "shot_budget": 10**6}
    cloud.faults["poll", 2] = TimeoutError()
    with pytest.raises(JobError):
        SamplerReadout(ServedSampler(cloud), max_circuits=16, **options)(x, w)
    restart_client()
    readouts = SamplerReadout(ServedSampler(cloud), **options)(x, w)
    np.testing.assert_allclose(readouts, exact, atol=0.06)
    assert [job.circuits for job in cloud.sent] == [16, 16, 24]


def test_a_rival_run_on_other_qubits_is_not_taken_for_ones_own(cloud, pairs, tmp_path):
    (x, w, _), ours, theirs = pairs(2, 4), ServedSampler(cloud), ServedSampler(cloud)
    rival = SamplerReadout(theirs, journal=tmp_path)
    readout = SamplerReadout(ours, journal=tmp_path)
    readout.prepare(2)
    for qubit in readout.methods()["circuits"][0]["patches"][0]:
        theirs.backend.target["measure"][qubit,].error = 0.4
    charge = readout.budget.charge
    readout.budget.charge = lambda cost: (rival(x, w), charge(cost))
    with pytest.raises(JobError, match="another run has just sent"):
        readout(x, w)
    assert readout(x, w)[:, 0].tolist() == [1, 0]
    assert len(cloud.sent) == 1


def test_format_2(cloud, pairs, tmp_path):
    """Users have stored this name and content. A change that fails here needs a migration."""
    x, w = torch.tensor([[1.0, 1], [1, -1]]), torch.ones(1, 2)
    SamplerReadout(BareSampler(cloud), shots=10, journal=tmp_path / "new")(x, w)
    (path,) = (tmp_path / "new").iterdir()
    stored = {"format": 2, "job_id": "job-1", "pairs": 2, "placement": [], "slots": [0]}
    stored |= {"counts": [[10, 0], [0, 10]], "seconds": None}
    assert (path.name, json.loads(path.read_text())) == (
        "cb7071d81a98549b75ffe4f11c33e62f-0-own-readout-0.json",
        stored,
    )
    for text in (json.dumps(stored | {"format": 3}), json.dumps(stored)[:20], "[]"):
        path.write_text(text)
        with pytest.raises(ValueError, match=f"cannot read the journal entry .*{path.name}"):
            SamplerReadout(BareSampler(cloud), shots=10, journal=path.parent)(x, w)
    assert len(cloud.sent) == 1


def write_format_1(folder, name, job_id, hits=(), shots=100):
    fields = {"format": 1, "job_id": job_id, "hits": list(hits), "shots": [shots] * len(hits)}
    (folder / f"{name}.json").write_text(json.dumps(fields))


# The names that the release of format 1 gave to calls on these signs, at 100 shots on "served".
X1, W1 = torch.tensor([[1.0, 1, 1, 1], [1, 1, 1, -1], [1, 1, -1, -1]]), torch.ones(1, 4)
IN_JOBS_OF_ONE, FIRST_TWO, LAST = (
    "bf827750642590c59a85772ddfbe1248",
    "7ad3cb49f2c5f0950c4faf0cf11ff800",
    "fc5d701dbe29a7a522871809823383fe",
)


# The same call on samplers.aer().
ON_AER = "0613ecfe4568e4bcad7dd37cdfee0d1d"


def test_format_1_resumes(cloud, tmp_path):
    sampler = ServedSampler(cloud)
    SamplerReadout(sampler, shots=100)(X1[1:2], W1)
    pending = cloud.sent[0].result[0].data.meas.get_counts()["00"]
    write_format_1(tmp_path, f"{IN_JOBS_OF_ONE}-0-readout-0", "job-0", [77])
    write_format_1(tmp_path, f"{IN_JOBS_OF_ONE}-0-readout-1", "job-1")
    for _ in range(2):
        readout = SamplerReadout(sampler, shots=100, max_circuits=1, journal=tmp_path)
        assert readout.count(X1, W1).hits[:, 0].tolist() == [77, pending, 0]
        assert len(cloud.sent) == 2


def test_format_1s_batches_keep_their_own_calibration(cloud, tmp_path):
    options = {"shots": 100, "mitigate": True, "journal": tmp_path, "shot_budget": 10**5}
    write_format_1(tmp_path, f"{FIRST_TWO}-0-readout-0", "job-0", [60, 22])
    with pytest.raises(ValueError, match="no calibration of their qubits"):
        SamplerReadout(ServedSampler(cloud), **options)(X1, W1)
    known = (1 - np.rint(np.linspace(0, 2, 16)) / 2) ** 2
    hits = np.rint(4000 * (0.1 + known / 2)).astype(int).tolist()
    write_format_1(tmp_path, f"{FIRST_TWO}-0-calibration-0", "job-0", hits, 4000)
    readouts = SamplerReadout(ServedSampler(cloud), **options)(X1, W1)
    assert readouts[:, 0].tolist() == pytest.approx([1, 0.24, 0], abs=0.005)
    assert [job.circuits for job in cloud.sent] == [16, 1]
    write_format_1(tmp_path, f"{LAST}-0-readout-0", "job-0", [20])
    assert SamplerReadout(ServedSampler(cloud), **options)(X1, W1)[2] == pytest.approx(0.2)


@pytest.mark.skipif(not STORED.is_dir(), reason="needs the files of a released version")
def test_a_released_journal_sends_nothing_and_serves_no_other_noise(tmp_path):
    folder = shutil.copytree(STORED / "journal", tmp_path / "journal")
    folder.chmod(0o755)
    options = {"shots": 256, "seed": 0, "journal": folder}
    for sampler, spent in ((samplers.aer(), 0), (noisy_aer(0.1), 32 * 256)):
        layer = QuantumPerceptronLayer.from_weights(
            [[1] * 16, [1, -1] * 8], sampler=sampler, **options
        )
        readouts = layer(torch.tril(torch.ones(16, 16))).detach()
        same = np.array_equal(readouts, np.load(STORED / "expected.npz")["journal/readouts"])
        assert (same, layer.readout.shots_used) == (not spent, spent)


@pytest.mark.parametrize(("hits", "spent"), [([100, 22, 0], 0), ([81, 22, 6], 300)])
def test_an_ideal_simulator_takes_no_noisy_counts_of_format_1(hits, spent, tmp_path):
    write_format_1(tmp_path, f"{ON_AER}-0-readout-0", "job-0", hits)
    readout = SamplerReadout(samplers.aer(), shots=100, journal=tmp_path)
    assert readout.count(X1, W1).hits[::2, 0].tolist() == [100, 0]
    assert readout.shots_used == spent


def test_a_packed_run_says_when_it_takes_unpacked_counts_of_format_1(tmp_path):
    write_format_1(tmp_path, f"{ON_AER}-0-readout-0", "job-0", [100, 22, 0])
    known = (1 - np.rint(np.linspace(0, 2, 16)) / 2) ** 2
    hits = (4000 * known).astype(int).tolist()
    write_format_1(tmp_path, f"{ON_AER}-0-calibration-0", "job-0", hits, 4000)
    readout = SamplerReadout(samplers.aer(), shots=100, journal=tmp_path, pack=True)
    assert "format 1" not in readout.description
    readout(X1, W1)
    assert readout.description.endswith("with unpacked counts from a journal of format 1")
