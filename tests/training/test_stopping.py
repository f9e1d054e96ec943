"""A fit may be stopped at any moment, and goes on only with its own data."""

import inspect
import shutil
import signal
import sys

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint, OnExceptionCheckpoint
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from qtorch_perceptron import AtomicCheckpointIO, QuantumPerceptronModule, load
from qtorch_perceptron.nn import PooledHead, ThresholdHead

EPOCHS, BATCHES = 4, 3


class Stop(Callback):
    """Notes each call after the first checkpoint. At one, it copies the folder and raises Ctrl-C.

    The copy is what a kill at that moment would have left.
    """

    def __init__(self, folder, at=None):
        self.folder, self.at, self.calls = folder, at, []

    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 1:
            sys.setprofile(self.note)

    def note(self, frame, event, _):
        if frame.f_code.co_flags & inspect.CO_GENERATOR:  # one that is closing swallows errors
            return
        file = frame.f_code.co_filename
        if event in ("call", "c_call") and ("qtorch_perceptron" in file or "pytorch/loops" in file):
            if len(self.calls) == self.at:
                shutil.copytree(self.folder, self.folder / "killed")
                raise KeyboardInterrupt
            self.calls.append(file)

    def teardown(self, *_, **__):
        sys.setprofile(None)


@pytest.mark.parametrize(("kind", "validates"), [("hybrid", True), ("threshold", False)])
def test_a_fit_stopped_at_random_moments_resumes(make_trainer, blobs, tmp_path, kind, validates):
    parts = [part[:90] for part in blobs], [part[90:] for part in blobs]
    loaders = [DataLoader(TensorDataset(*parts[0]), 30), DataLoader(TensorDataset(*parts[1]), 10)]

    def fit(folder, *callbacks, resume=None):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16)) if kind == "hybrid" else None
        head = PooledHead(2) if kind == "hybrid" else ThresholdHead()
        module = QuantumPerceptronModule(frontend=network, head=head, shots=100, seed=0)
        saver = ModelCheckpoint(folder, "last", enable_version_counter=False)
        trainer = make_trainer(
            max_epochs=EPOCHS, callbacks=[*callbacks, saver], plugins=AtomicCheckpointIO()
        )
        trainer.fit(module, *loaders[: 1 + validates], ckpt_path=resume)
        return module, trainer

    whole, _ = fit(tmp_path, counter := Stop(tmp_path))
    writing = [index for index, file in enumerate(counter.calls) if file.endswith("stopping.py")]
    rng = np.random.default_rng(0)
    for at in [*rng.choice(len(counter.calls), 18, False), *rng.choice(writing, 7, False)]:
        folder = tmp_path / f"{at}-{rng.integers(10**9)}"
        with torch.enable_grad(), pytest.raises(SystemExit) as stop:
            fit(folder, Stop(folder, at), OnExceptionCheckpoint(folder, "interrupted"))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        assert stop.value.code

        resumed, _ = fit(folder / "a", resume=folder / "killed/last.ckpt")
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
        assert resumed.history == whole.history

        resumed, trainer = fit(folder / "b", resume=folder / "interrupted.ckpt")
        assert trainer.global_step - EPOCHS * BATCHES in (0, 1), at  # a cut-off step is repeated
        assert resumed.history[-1]["epoch"] == EPOCHS - 1, at
        assert all(len(seen.labels) in (30, 90) for seen in resumed.evaluations.values()), at


def test_a_fit_stopped_before_its_last_review_makes_it_up(make_trainer, blobs, tmp_path):
    def fit(resume=None):
        module, loader = QuantumPerceptronModule(seed=0), DataLoader(TensorDataset(*blobs), 60)
        saver = ModelCheckpoint(tmp_path, "step", every_n_train_steps=4)
        make_trainer(max_steps=4, callbacks=[saver]).fit(module, loader, loader, ckpt_path=resume)
        return [row["val/roc_auc"] for row in module.history]

    whole = fit()
    assert len(load(tmp_path / "step.ckpt").history) == 1
    assert fit(tmp_path / "step.ckpt") == pytest.approx(whole)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigterm_ends_a_plain_trainers_fit_with_a_failure(make_trainer, blobs):
    class Terminate(Callback):
        def on_train_batch_end(self, *_):
            signal.raise_signal(signal.SIGTERM)

    trainer = make_trainer(max_epochs=2, callbacks=[Terminate()], enable_checkpointing=False)
    with pytest.raises(SystemExit) as stop:
        trainer.fit(QuantumPerceptronModule(), DataLoader(TensorDataset(*blobs), 30))
    assert stop.value.code == 143


class Noisy(Dataset):
    def __init__(self, inputs, labels):
        self.inputs, self.labels, self.rng = inputs, labels, np.random.default_rng()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return self.inputs[row] + self.rng.normal(0, 0.1), self.labels[row]


def test_a_resume_takes_its_own_data_in_any_order_and_no_other(make_trainer, blobs, tmp_path):
    def fit(epochs, training, validation=None, resume=None, **options):
        trainer = make_trainer(max_epochs=epochs)
        loaders = [DataLoader(part, **options) for part in (training, validation) if part]
        trainer.fit(QuantumPerceptronModule(head=PooledHead(2)), *loaders, ckpt_path=resume)
        trainer.save_checkpoint(path := tmp_path / f"{epochs}.ckpt")
        return path

    inputs, labels = blobs
    own, swapped = TensorDataset(*blobs), TensorDataset(inputs, labels.flip(0))
    path = fit(1, own, own, batch_size=60)
    assert len(load(fit(2, own, own, path, batch_size=50, shuffle=True)).history) == 2
    for training, validation, cause in [
        (swapped, own, "training data.*other samples"),
        (own, swapped, "validation data.*other samples"),
        (own, None, "validation data.*none now"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit(2, training, validation, path, batch_size=60)

    path = fit(1, Noisy(*blobs), batch_size=60)
    assert len(load(fit(2, Noisy(*blobs), None, path, batch_size=60)).history) == 2
    with pytest.raises(ValueError, match="its values were"):
        fit(2, Noisy(inputs * 16, labels), None, path, batch_size=60)
