"""Whole commands on a device, through IBM's real client."""

import json
import re
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import yaml
from command_line import run
from stand_ins import TOKEN, install_ibm, restart_client

from qtorch_perceptron.cli import main

CONFIGS = Path(__file__).parents[2] / "configs"
IBM, PAPER = f"--config={CONFIGS}/ibm.yaml", f"--config={CONFIGS}/paper_digits_holdout.yaml"
# Three qubits, on a device of five.
SMALL = "--model.sampler.backend=ibm_manila", "--model.shots=200"


@pytest.fixture
def cloud(monkeypatch):
    yield install_ibm(monkeypatch).cloud
    restart_client()


@pytest.fixture
def table(no_report):
    labels = np.arange(100) % 2
    values = np.random.default_rng(0).normal(4 * labels[:, None] * [1, -1, 1], 1)
    np.savez("table.npz", X=values, y=labels)
    return (
        "--data=table.npz",
        "--model.binarizer=Binarizer",
        "--model.binarizer.levels=2",
        "--model.head=PooledHead",
        "--model.head.neurons_per_class=1",
    )


@pytest.fixture
def trained(table):
    return f"--ckpt_path={run('fit', *table, '--trainer.max_epochs=3')[0]}/best.ckpt"


def planned(capsys, *args):
    """The circuits, shots and jobs that a dry run prints."""
    before = set(Path().rglob("*"))
    main([*args, "--dry_run"])
    assert set(Path().rglob("*")) == before
    text = capsys.readouterr().out
    numbers = re.search(r"circuits: (\S+), shots: (\S+), jobs: (\S+),", text).groups()
    return tuple(int(number.replace(",", "")) for number in numbers), text


def sent(cloud):
    return sum(job.circuits for job in cloud.sent), cloud.shots, len(cloud.sent)


def test_the_first_model_is_tested_on_fez_in_two_jobs(cloud, capsys):
    first = run("--model.sampler=null", "--trainer.max_epochs=3")[0] / "best.ckpt"
    args = "test", f"--ckpt_path={first}", IBM, "--model.max_patches=3"
    plan, _ = planned(capsys, *args)
    folder, metrics = run(*args)
    assert plan == sent(cloud) == (16 + 108 // 3, 16 * 4096 + 36 * 1024, 2)
    assert metrics["test/accuracy"] == pytest.approx(metrics["exact/accuracy"], abs=0.08)
    assert "(exact: " in capsys.readouterr().out
    assert "readout: exact" in (folder / "report.html").read_text(encoding="utf-8")

    methods = json.loads((folder / "methods.json").read_text())
    assert (methods["device"], methods["simulated"]) == ("ibm_fez", False)
    assert [job["id"] for job in methods["jobs"]] == ["job-1", "job-2"]
    assert methods["spent"]["shots"] == cloud.shots
    assert 30 < methods["spent"]["device_seconds"] < 32
    assert methods["checkpoint"]["sha256"] == sha256(first.read_bytes()).hexdigest()
    assert {"qiskit", "qiskit-ibm-runtime", "torch", "python"} <= methods["versions"].keys()
    (circuits,) = methods["circuits"]
    assert np.shape(circuits["patches"]) == (3, 6)
    assert circuits["calibration"]["scales"] == pytest.approx([1, 1, 1], abs=0.02)
    assert yaml.safe_load((folder / "config.yaml").read_text())["model"]["time_budget"] == 300
    assert not any(TOKEN.encode() in path.read_bytes() for path in Path().rglob("*.*"))
    _, modelled = run("test", f"--ckpt_path={first}", f"--model.noise={folder}")
    assert "noise model of a run on ibm_fez" in modelled["readout"]


@pytest.mark.parametrize("command", ["test", "validate", "predict"])
def test_an_evaluation_is_refused_whole_or_sent_as_planned(command, trained, cloud, capsys):
    args = command, trained, IBM, *SMALL, "--data=table.npz", "--data.batch_size=4"
    plan, text = planned(capsys, *args, "--model.time_budget=20")
    assert "over budget" in text
    with pytest.raises(
        SystemExit, match=r"needs \d\d s .*nothing of it was submitted.*--model.shots"
    ):
        main([*args, "--model.time_budget=20"])
    assert cloud.sent == []
    main(list(args))
    assert plan == sent(cloud)
    assert len(cloud.sent) == 2
    assert len(list(Path().glob("runs/*/journal/*.json"))) == 2


def test_the_papers_fit_is_refused_before_its_first_job(cloud, capsys):
    args = "fit", PAPER, IBM, "--data.split=bundled"
    (_, _, jobs), text = planned(capsys, *args)
    assert jobs == 10 * 253 + 10 + 1 + 1
    assert re.search(r"at most.* s \(\d+\.\d minutes\)", text)
    with pytest.raises(SystemExit, match=r"this fit with its test needs .*jobs: 2,542.*would fit"):
        main(list(args))
    assert cloud.sent == []


@pytest.mark.parametrize("more", [[], ["--model.head=ThresholdHead", "--trainer.max_steps=3"]])
def test_a_fit_sends_what_it_planned(more, table, cloud, capsys):
    args = "fit", *table, IBM, *SMALL, "--trainer.max_epochs=2", *more
    plan, _ = planned(capsys, *args)
    with pytest.raises(SystemExit, match="nothing of it was submitted"):
        main([*args, f"--model.shot_budget={plan[1] - 1}"])
    assert run(*args, f"--model.shot_budget={plan[1]}")[1]["test/accuracy"] > 0.7
    assert plan == sent(cloud)


def test_a_command_resumes_until_it_has_finished_and_is_then_a_new_experiment(trained, cloud):
    args = "test", trained, IBM, *SMALL
    cloud.faults["poll", 2] = ConnectionError()
    with pytest.raises(SystemExit, match=r"job-2.*a rerun will fetch it"):
        run(*args)
    restart_client()
    folder, _ = run(*args, "--model.time_budget=0")
    jobs = json.loads((folder / "methods.json").read_text())["jobs"]
    assert [job["from_journal"] for job in jobs] == [True, True]
    run(*args)
    assert len(cloud.sent) == 4


def test_a_fit_that_stopped_in_its_test_fetches_that_job(table, cloud):
    args = "fit", *table, IBM, *SMALL, "--trainer.max_epochs=1", "--model.pack=false"
    cloud.faults["poll", 5] = KeyboardInterrupt()
    with pytest.raises(SystemExit, match=r"best\.ckpt") as stop:
        run(*args)
    restart_client()
    run("fit", "--ckpt_path", stop.value.code.split()[-1])
    assert len(cloud.sent) == 5


def test_a_sample_of_the_test_set_with_adaptive_shots_on_a_sampler_by_name(trained, capsys):
    args = "test", trained, "--model.sampler", "fake_device", "--model.sampler.name=manila"
    args += "--data.test_samples=6", "--model.adaptive=true"
    (_, most, _), _ = planned(capsys, *args)
    folder, metrics = run(*args)
    assert np.sum(metrics["test/confusion_matrix"], 1).tolist() == [3, 3]
    assert metrics["readout"].endswith("fake_manila, 1,024 shots, adaptive")
    methods = json.loads((folder / "methods.json").read_text())
    assert methods["simulated"]
    assert methods["spent"]["shots"] < most / 4
    assert most == 6 * 2 * 1024


def test_a_dry_run_without_a_sampler_trains_nothing(table, capsys):
    main(["fit", *table, "--dry_run"])
    assert "no circuit would be run" in capsys.readouterr().out
    assert not Path("runs").exists()


@pytest.mark.parametrize("command", ["test", "validate", "predict", "fit"])
def test_data_on_another_scale_is_refused_before_any_job(command, table, trained, cloud):
    with np.load("table.npz") as arrays:
        values, labels = arrays["X"], arrays["y"]
    good = {"x_train": values, "y_train": labels} if command == "fit" else {}
    np.savez("scaled.npz", x_test=values * 255, y_test=labels, **good)
    model = (*table[1:], "--trainer.max_epochs=1") if command == "fit" else [trained]
    with pytest.raises(SystemExit, match="another scale"):
        main([command, *model, IBM, *SMALL, "--data=scaled.npz"])
    assert cloud.sent == []
