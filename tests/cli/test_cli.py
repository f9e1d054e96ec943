import csv
import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from command_line import run
from PIL import Image

from qtorch_perceptron import load
from qtorch_perceptron.cli import main

ROOT = Path(__file__).parents[2]
OVERLAYS = ("aer", "fake_fez", "ibm")
CONFIGS = sorted(path.stem for path in ROOT.glob("configs/*.yaml") if path.stem not in OVERLAYS)
WHOLE_BITS = "--model.binarizer={class_path: Binarizer, init_args: {levels: 3}}"
PAPER = f"--config={ROOT}/configs/paper_digits_holdout.yaml"
BUNDLED = "--data.split=bundled"


def test_with_no_command_the_papers_circuit_runs_on_aer(capsys):
    folder, metrics = run("--trainer.max_epochs=1", "--model.shots=100")
    files = {"best.ckpt", "last.ckpt", "config.yaml", "metrics.json", "metrics.csv", "report.html"}
    files.add("hparams.yaml")
    assert {path.name for path in folder.iterdir()} == files | {"methods.json"}
    assert metrics["classes"] == [0, 3]
    assert "paper circuits on aer" in metrics["readout"]
    assert metrics["test/accuracy"] > 0.7
    assert str(folder) in capsys.readouterr().out


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("config", CONFIGS)
def test_every_config_trains(config, all_digits):
    images = all_digits[0][:200].reshape(-1, 8, 8).astype(np.uint8)
    if "mnist" in config:
        images = np.pad(images.repeat(3, 1).repeat(3, 2), [(0, 0), (2, 2), (2, 2)])
    if "retina" in config:
        images = images[..., None].repeat(3, 3)
    np.savez("tiny.npz", X=images, y=all_digits[1][:200])
    args = f"--config={ROOT}/configs/{config}.yaml", "--data=tiny.npz", "--trainer.max_epochs=2"
    folder, metrics = run("fit", *args)
    assert 0 <= metrics["test/roc_auc"] <= 1
    assert set(load(folder / "best.ckpt").predict(images)) <= set(metrics["classes"])


@pytest.mark.usefixtures("no_report")
def test_a_second_run_overwrites_nothing_and_a_config_switches_the_readout():
    folder, exact = run("fit", PAPER, BUNDLED, "--trainer.logger=false", "--model.shots=null")
    saved = {path: path.read_bytes() for path in folder.iterdir()}
    assert run("fit", "--config", folder / "config.yaml")[1] == exact
    assert run("test", "--ckpt_path", folder / "best.ckpt")[1] == exact
    for overlay, device, *more in (("aer", "aer"), ("fake_fez", "fez", "--model.max_patches=2")):
        config = f"--config={ROOT}/configs/{overlay}.yaml"
        _, metrics = run(
            "test",
            config,
            "--ckpt_path",
            folder / "best.ckpt",
            "--trainer.limit_test_batches=1",
            *more,
        )
        assert device in metrics["readout"]
        assert metrics["test/accuracy"] > exact["test/accuracy"] - 0.15
    assert {path: path.read_bytes() for path in folder.iterdir()} == saved


@pytest.mark.usefixtures("no_report")
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT", "SIGTERM"])
def test_a_stopped_run_resumes_to_the_same_weights(stop):
    args = ["fit", PAPER, BUNDLED, "--trainer.max_epochs=60"]
    with subprocess.Popen(
        [sys.executable, ROOT / "train.py", *args],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while not (found := list(Path().glob("runs/*/last.ckpt"))) and process.poll() is None:
            time.sleep(0.005)
        time.sleep(0.05)
        process.send_signal(getattr(signal, stop))
        message = process.communicate()[1]
    assert process.returncode != 0
    assert torch.load(found[0])["epoch"] < 59
    if stop != "SIGKILL":
        advised = message.split("To resume: qtorch-perceptron ")[1].split()
        assert advised[-1].endswith("interrupted.ckpt")
        assert load(run(*advised)[0] / "best.ckpt").history[-1]["epoch"] == 59
    whole, resumed = run(*args)[0], run("fit", "--ckpt_path", found[0])[0]
    for name in ("best.ckpt", "last.ckpt"):
        assert torch.equal(load(whole / name).layer.weight, load(resumed / name).layer.weight)


@pytest.mark.usefixtures("no_report")
def test_a_resume_applies_a_new_setting_or_refuses_it_by_name(all_digits):
    for name, scale in (("digits", 1), ("scaled", 16)):
        np.savez(f"{name}.npz", X=all_digits[0][:300] / scale, y=all_digits[1][:300])
    head = "--model.head=ThresholdHead", "--model.head.metric=f1"
    folder, _ = run("fit", "--data=digits.npz", *head, "--trainer.max_epochs=3")
    resume = "fit", f"--ckpt_path={folder}/last.ckpt", "--trainer.max_epochs=4"
    saved = torch.load(run(*resume, "--model.rule.lr=0.5")[0] / "last.ckpt")
    assert saved["optimizer_states"][0]["param_groups"][0]["initial_lr"] == 0.5
    for option, cause in {
        "--data.seed=5": "training data is not the checkpoint's: it holds other samples",
        "--data.validation=0.3": "it had 2.. samples, and has 1..",
        "--data=scaled.npz": "its values were 4.* and are 0.3",
        "--trainer.max_epochs=2": "max_epochs=2 is less than the checkpoint's 3 epochs",
        "--model.head.metric=null": "model.head.metric was f1",
        "--seed_everything=4": "seed_everything was 0",
    }.items():
        with pytest.raises(SystemExit, match=cause):
            main([*resume, option])
    assert len(list(Path().glob("runs/*/config.yaml"))) == 2


@pytest.mark.usefixtures("no_report")
def test_a_full_disk_leaves_the_previous_checkpoint_whole(monkeypatch):
    def fill_up(descriptor):
        if list(Path().glob("runs/*/last.ckpt")):
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(SystemExit, match="No space left"):
        run("fit", PAPER, BUNDLED)
    (path,) = Path().glob("runs/*/*ckpt*")
    assert len(load(path).history) == 1


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("source", ["images", "digits.npz", "digits.csv"])
def test_own_data_in_and_predictions_out(source, all_digits):
    pixels, labels = all_digits[0].astype(np.uint8), all_digits[1]
    if source == "images":
        for index, (row, label) in enumerate(zip(pixels, labels, strict=True)):
            Path(f"images/{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(row.reshape(8, 8) * 15).save(f"images/{label}/{index}.png")
        labels = np.sort(labels)
    np.savez("digits.npz", X=pixels.reshape(-1, 8, 8), y=labels)
    np.savetxt("digits.csv", np.c_[pixels, labels], fmt="%d", delimiter=",")
    folder, metrics = run("fit", "--data", source)
    assert metrics["test/accuracy"] >= 0.95
    command = ["predict", f"--ckpt_path={folder}/best.ckpt", "--data", source, "--output=out.csv"]
    main(command)
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))[1:]
    assert np.mean([int(row[1]) for row in rows] == labels) > 0.97
    assert np.array([row[2:] for row in rows], float).sum(1) == pytest.approx(1, abs=1e-3)
    with pytest.raises(SystemExit, match="exists"):
        main(command)


def test_a_fit_that_is_over_budget_leaves_no_folder():
    with pytest.raises(SystemExit, match="shot_budget=9"):
        main(["fit", PAPER, BUNDLED, "--model.sampler=aer", "--model.shot_budget=9"])
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["fit", "--config=misspelt.yaml"], "shotz"),
        (["fit", "--config=nested.yaml"], "levls"),
        (["fit", "--config=missing.yaml"], "missing.yaml"),
        (["fit", PAPER, BUNDLED, "--data.positive=12"], "Unknown class 12"),
        (["fit", PAPER, BUNDLED, "--model.binarizer.threshold=99"], "one single pattern"),
        (["fit", PAPER, BUNDLED, "--model.shots=0"], "shots must be"),
        (["fit", PAPER, BUNDLED, "--model.head.threshold=7"], "between 0 and 1"),
        (["fit", "--data=wide.npz", "--model.sampler=aer", WHOLE_BITS], "18 qubits are too many"),
        (["fit", PAPER, BUNDLED, "--trainer.val_check_interval=2"], "val_check_interval"),
        (["fit", "--data=nowhere"], "nowhere"),
        (["test", "--ckpt_path=cut.ckpt"], "cut.ckpt is cut off"),
        (["test"], "needs --ckpt_path"),
        (["reproduce", "--rule=best"], "counter"),
        (["train"], "train"),
    ],
)
def test_bad_input_gives_one_short_message(args, cause):
    Path("misspelt.yaml").write_text("model: {shotz: 5}")
    Path("nested.yaml").write_text(
        "model: {binarizer: {class_path: Binarizer, init_args: {levls: 2}}}"
    )
    np.savez("wide.npz", X=np.arange(360_000).reshape(6, -1), y=np.arange(6) % 2)
    Path("cut.ckpt").write_bytes(b"PK\x03\x04")
    with pytest.raises(SystemExit, match=cause) as stop:
        main(args)
    assert len(stop.value.code) < 300
    assert not list(Path().glob("runs/*"))
