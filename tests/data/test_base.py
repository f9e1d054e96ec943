import hashlib
import struct
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonargparse import ArgumentParser
from lightning.pytorch import LightningModule, Trainer
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader

from qtorch_perceptron.data import DigitsDataModule, FileDataModule, InMemoryDataModule, sample_keys
from qtorch_perceptron.data.records import Records, Source, row_names


class Numbered(InMemoryDataModule):
    """Each sample's one feature is its row number."""

    def __init__(self, labels=(3, 7, 9) * 20, **options):
        super().__init__(**options)
        self.labels = np.array(labels)
        self.setup()

    def read(self):
        rows = np.arange(len(self.labels), dtype=np.float32)[:, None]
        return Source("rows", Records(rows, self.labels, row_names(len(rows))))


class Recorder(LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen, self.validated = {}, 0

    def training_step(self, batch):
        self.seen.setdefault(self.current_epoch, []).extend(batch[0].flatten().tolist())
        return self.weight**2

    def validation_step(self, batch):
        self.validated += len(batch[0])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(data, epochs, resume=None, save=None):
    model = Recorder()
    trainer = Trainer(accelerator="cpu", max_epochs=epochs, barebones=True)
    trainer.fit(model, data, ckpt_path=resume)
    if save:
        trainer.save_checkpoint(save)
    return model


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(0, 1000))
def test_splits_are_a_stratified_partition(counts, seed):
    counts = [*counts, 5]
    labels = np.random.default_rng(seed).permutation(np.repeat(range(len(counts)), counts))
    data = Numbered(labels, validation=0.125, seed=seed)
    parts = [data.train_set, data.val_set, data.test_set]
    assert sorted(int(name) for part in parts for name in part.names) == list(range(len(labels)))
    for part in parts:
        assert part.labels.tolist() == labels[part.inputs.flatten().long().numpy()].tolist()
    for label, count in enumerate(counts):
        train, val, test = (int((part.labels == label).sum()) for part in parts)
        assert train >= 1
        assert (test >= 1) == (count > 1)
        assert abs(test - 0.2 * count) < 1
        assert abs(val - 0.1 * count) < 1


def test_the_seed_decides_the_split():
    first, again, other = (Numbered(seed=seed).test_set.names for seed in (0, 0, 1))
    assert first == again != other


def test_setup_reads_once():
    data = Numbered()
    train_set = data.train_set
    data.setup("test")
    assert data.train_set is train_set


def test_one_vs_one_keeps_two_classes_with_the_positive_second():
    data = Numbered(positive=3, negative="9")
    assert data.classes == [9, 3]
    assert len(data.train_set) + len(data.test_set) == 40
    originals = [data.labels[int(name)] for name in data.train_set.names]
    assert [data.classes[index] for index in data.train_set.labels] == originals


def test_one_vs_all_keeps_every_sample():
    data = Numbered(positive=7)
    assert data.classes == ["rest", 7]
    assert data.test_set.names == Numbered().test_set.names
    assert data.test_set.labels.tolist() == [int(n) % 3 == 1 for n in data.test_set.names]


@pytest.mark.parametrize("labels", [(1, 2), (0.5, 1.5), (False, True), ("c2", "c10")])
def test_classes_are_plain_values_in_order(labels):
    classes = Numbered(labels[::-1] * 5).classes
    assert [(c, type(c)) for c in classes] == [(label, type(label)) for label in labels]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": 4}, "Unknown class 4. The classes are 3, 7, 9"),
        ({"positive": 3, "negative": 3}, "both 3"),
        ({"negative": 3}, "needs a positive"),
        ({"validation": 1}, "validation"),
        ({"batch_size": 0}, "batch_size"),
        ({"seed": -1}, "seed"),
        ({"labels": [1] * 9}, "at least two classes"),
        ({"labels": [1, 2, 3]}, "at least two samples"),
        ({"labels": ["a", "rest"] * 5, "positive": "rest"}, "rename"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        Numbered(**options)


def test_training_order_depends_on_seed_and_epoch_only(tmp_path):
    torch.manual_seed(0)
    whole = fit(Numbered(batch_size=64), 3).seen
    assert whole[0] != whole[1]
    assert sorted(whole[0]) == sorted(whole[1])
    torch.manual_seed(1)
    first = fit(Numbered(batch_size=7), 1, save=tmp_path / "a.ckpt").seen
    rest = fit(Numbered(batch_size=7), 3, resume=tmp_path / "a.ckpt").seen
    assert first | rest == whole
    assert "datamodule_hyper_parameters" not in torch.load(tmp_path / "a.ckpt", weights_only=True)


def test_loading_leaves_the_global_generator_alone():
    state = torch.get_rng_state()
    list(Numbered().train_dataloader())
    assert torch.equal(torch.get_rng_state(), state)


def test_ranks_share_the_training_set_out():
    data, seen = Numbered(), []
    for rank in range(2):
        data.trainer = SimpleNamespace(world_size=2, global_rank=rank)
        seen += [row for inputs, _ in data.train_dataloader() for row in inputs.tolist()]
    assert sorted(seen) == data.train_set.inputs.tolist()


@pytest.mark.parametrize(("validation", "count"), [(0, 0), (0.25, 12)])
def test_validation_runs_only_with_a_split_and_never_warns(validation, count):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert fit(Numbered(validation=validation), 1).validated == count
    messages = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
    # Lightning's remarks about the machine are not ours.
    assert not [m for m in messages if "many workers" not in m and "not used" not in m]


def test_a_trainer_validates_again_after_data_with_no_validation_split():
    trainer = Trainer(accelerator="cpu", max_epochs=1, barebones=True, limit_val_batches=5)
    trainer.fit(Recorder(), Numbered())
    assert trainer.limit_val_batches == 5
    with pytest.raises(ValueError, match="no validation split"):
        trainer.validate(Recorder(), Numbered())


def test_a_command_line_that_defaults_to_digits_still_validates_on_files():
    parser = ArgumentParser()
    default = {"class_path": "qtorch_perceptron.data.DigitsDataModule"}
    parser.add_subclass_arguments(InMemoryDataModule, "data", default=default)
    config = parser.parse_args(["--data=FileDataModule", "--data.source=a.csv"])
    assert FileDataModule(**config.data.init_args.as_dict()).validation == 0.125


def test_samples_work_in_a_plain_loader():
    data = Numbered(batch_size=5)
    for ours, plain in zip(data.test_dataloader(), DataLoader(data.test_set, 5), strict=True):
        torch.testing.assert_close(ours, tuple(plain))


def test_bundled_digits_are_scikit_learns():
    expected = load_digits()
    bundled, whole = DigitsDataModule("bundled"), DigitsDataModule("resubstitution")
    bundled.setup()
    whole.setup()
    assert whole.train_set.names == whole.test_set.names == row_names(1797)
    assert not set(bundled.train_set.names) & set(bundled.test_set.names)
    assert len(bundled.test_set) == pytest.approx(0.3 * 1797, abs=5)
    assert bundled.val_set is None
    assert bundled.layout["shape"] == [1, 8, 8]
    rows = [int(name) for name in bundled.test_set.names]
    assert np.array_equal(bundled.test_set.inputs[:, 0], expected.images[rows])
    assert np.array_equal(bundled.test_set.labels, expected.target[rows])


@pytest.mark.parametrize("size", [1, 37, 100])
def test_a_sample_of_the_test_set_is_seeded_and_stratified(size):
    def names(seed, **options):
        data = DigitsDataModule(split="resubstitution", positive=3, seed=seed, **options)
        data.setup()
        return list(data.test_set.names), data.test_set.labels.sum().item()

    sample, positives = names(0, test_samples=size)
    assert len(set(sample) & set(names(0)[0])) == size
    assert positives == round(size * 183 / 1797)
    assert names(0, test_samples=size)[0] == sample != names(1, test_samples=size)[0]


class Repeating(InMemoryDataModule):
    def __init__(self, values, labels, test=None, **options):
        super().__init__(**options)
        self.parts = [
            Records(np.float32(v)[:, None], np.array(k), row_names(len(v)))
            for v, k in ((values, labels), *([test] if test else []))
        ]
        self.setup()

    def read(self):
        return Source("rows", self.parts[0], None, *self.parts[1:])


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 3)), max_size=80), st.integers(0, 99))
def test_equal_samples_stay_on_one_side_of_a_drawn_split(pairs, seed):
    values, labels = zip(*pairs, *((100 + n, n % 2) for n in range(12)), strict=True)
    data = Repeating(values, labels, validation=0.2, seed=seed)
    parts = [part for part in (data.train_set, data.val_set, data.test_set) if part]
    assert sum(map(len, parts)) == len(values)
    assert sum(len(part.inputs.unique()) for part in parts) == len(set(values))
    assert len(data.train_set.labels.unique()) == len(set(labels))


def test_the_keys_that_checkpoints_hold_never_change():
    """Worked out here with Python's own integers."""
    values = [0.0, 1.0, 255.0]
    factors = struct.unpack("<3Q", hashlib.shake_128().digest(24))
    bits = struct.unpack("<3I", struct.pack("<3f", *values))
    expected = sum((b ^ b >> 16) * (f | 1) for b, f in zip(bits, factors, strict=True)) % 2**64
    for kind in (np.uint8, np.float64):
        assert sample_keys(np.array([values], kind)).view(np.uint64).tolist() == [expected]


def test_independent_samples_may_repeat_across_splits():
    with pytest.raises(ValueError, match="independent"):
        Repeating([0, 1] * 10, [0, 1] * 10)
    assert len(Repeating([0, 1] * 10, [0, 1] * 10, independent=True).test_set) == 4


def test_a_sources_own_test_split_loses_its_training_samples():
    data = Repeating([0, 1, 2, 3], [0, 1] * 2, test=([3, 4, -0.0, 5], [1, 0, 0, 1]))
    assert data.test_set.inputs.flatten().tolist() == [4, 5]
    assert "Left out: 2 test samples" in data.summary
