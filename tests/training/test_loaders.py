"""The model learns from what a loader yields, in whatever form, and from nothing else."""

import weakref
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import LightningDataModule
from torch.utils import data
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from qtorch_perceptron import QuantumPerceptronModule
from qtorch_perceptron.nn import PooledHead
from qtorch_perceptron.training import survey as surveys

NAMES = np.array(["ant", "bee", "cat"])


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items())


@pytest.fixture
def fit(make_trainer):
    def fit(loader, **options):
        module = QuantumPerceptronModule(head=PooledHead(4), seed=0)
        make_trainer(**{"max_epochs": 2, **options}).fit(module, loader)
        return module

    return fit


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        (lambda: {"sampler": data.SubsetRandomSampler(range(60)), "batch_size": 20}, {}),
        (lambda: {"sampler": data.SubsetRandomSampler(torch.arange(60)), "batch_size": 20}, {}),
        (lambda: {"batch_sampler": data.BatchSampler(range(60), 20, False)}, {}),
        (lambda: {"sampler": data.BatchSampler(range(60), 20, False), "batch_size": None}, {}),
        (lambda: {"sampler": data.WeightedRandomSampler([1] * 60 + [0] * 60, 40)}, {}),
        (lambda: {"batch_size": 20}, {"limit_train_batches": 3}),
        (lambda: {"batch_size": 20, "shuffle": True}, {"overfit_batches": 0.5}),
    ],
)
def test_rows_that_are_never_yielded_change_nothing(fit, blobs, options, limits):
    inputs, labels = (part.clone() for part in blobs)
    honest = fit(DataLoader(TensorDataset(*blobs), **options()), **limits)
    inputs[60:], labels[60:] = torch.nan, 7
    assert_same_weights(
        fit(DataLoader(TensorDataset(inputs, labels), **options()), **limits), honest
    )


def test_a_sampler_that_balances_the_classes_is_not_balanced_again(fit):
    labels = (torch.arange(400) < 40).long()
    dataset = TensorDataset(torch.randn(400, 3) + labels[:, None], labels)
    balancing = data.WeightedRandomSampler(1 + 8 * labels, 400)
    assert fit(DataLoader(dataset, 100, sampler=balancing)).model.head.class_weights.tolist() == [
        1,
        1,
    ]
    assert fit(DataLoader(dataset, 100)).model.head.class_weights[1] == 5


FORMS = {
    "dict": lambda x, y, i: {"id": i, "pixel_values": x, "label": y},
    "dict of lists": lambda x, y, i: {"measurements": x.tolist(), "labels": int(y)},
    "with an index": lambda x, y, i: (x, y, i),
    "text labels": lambda x, y, i: (x, str(NAMES[y])),
    "column of labels": lambda x, y, i: (x.numpy(), np.array([float(y)])),
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_batch_trains_alike(fit, make_trainer, blobs, form, streamed):
    items = [FORMS[form](x, y, i) for i, (x, y) in enumerate(zip(*blobs, strict=True))]
    loader = DataLoader(Stream(lambda: items) if streamed else items, 32)
    module = fit(loader)
    assert_same_weights(module, fit(DataLoader(TensorDataset(*blobs), 32)))
    predicted = module.predict(blobs[0])
    accuracy = np.mean(
        predicted == (NAMES[blobs[1]] if form == "text labels" else blobs[1].numpy())
    )
    (results,) = make_trainer().test(module, loader, verbose=False)
    assert results["test/accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.8
    batches = make_trainer().predict(module, loader)
    assert np.array_equal(np.concatenate([labels for labels, _ in batches]), predicted)


def test_unbatched_samples_train(fit, make_trainer, blobs):
    dataset = TensorDataset(*(part[:30] for part in blobs))
    expected, unbatched = fit(DataLoader(dataset, 1)), DataLoader(dataset, batch_size=None)
    assert_same_weights(fit(unbatched), expected)
    assert len(make_trainer().predict(expected, unbatched)) == 30


def test_a_data_modules_batch_hooks_come_before_the_binarizer(fit, blobs):
    class Scaled(LightningDataModule):
        def train_dataloader(self):
            return DataLoader(TensorDataset(blobs[0] / 64, blobs[1]), 32)

        def on_before_batch_transfer(self, batch, index):
            return batch[0] * 8, batch[1]

        on_after_batch_transfer = on_before_batch_transfer

    assert_same_weights(fit(Scaled()), fit(DataLoader(TensorDataset(*blobs), 32)))


def test_an_endless_stream_trains_for_max_steps(fit, blobs):
    def endless():
        while True:
            yield blobs

    module = fit(DataLoader(Stream(endless), None), max_steps=5, max_epochs=-1)
    assert np.mean(module.predict(blobs[0]) == blobs[1].numpy()) > 0.8


def test_a_long_stream_with_a_late_class_trains_in_bounded_memory(fit, monkeypatch):
    monkeypatch.setattr(surveys, "_SAMPLE_SIZE", 50)
    alive, peaks, add = [], [], surveys._EvenSample.add

    def counted_add(self, *batch):
        add(self, *batch)
        peaks.append(sum(map(len, self.inputs)) + 100 * sum(ref() is not None for ref in alive))

    def batches():
        for index in range(60):
            labels = np.arange(100) % (2 if index < 40 else 3)
            inputs = np.random.default_rng(index).normal(3 * labels[:, None], size=(100, 4))
            alive.append(weakref.ref(inputs))
            yield torch.from_numpy(inputs), labels

    monkeypatch.setattr(surveys._EvenSample, "add", counted_add)
    module = fit(DataLoader(Stream(batches), None), max_epochs=1)
    assert module.predict([[0] * 4, [3] * 4, [6] * 4]).tolist() == [0, 1, 2]
    assert len(peaks) == 60
    assert max(peaks) < 400
    assert all(ref() is None for ref in alive[:-2])


@given(st.lists(st.integers(1, 12_000), min_size=1, max_size=3), st.integers(50, 5000))
def test_the_survey_counts_all_and_samples_each_class_from_end_to_end(sizes, batch_size):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    inputs = torch.cat([torch.arange(size) / size for size in sizes])[:, None]
    batches = zip(
        inputs.split(batch_size), map(torch.Tensor.tolist, labels.split(batch_size)), strict=True
    )
    seen = surveys.survey(batches)
    assert seen.counts.tolist() == sizes
    assert len(seen.labels) <= 4096 + 8 * len(sizes)
    for label, count in Counter(seen.labels).items():
        assert count >= min(8, sizes[label])
        places = seen.inputs[torch.tensor(seen.labels) == label]
        assert count < 100 or places.mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x, y: DataLoader(x, 8), "inputs and labels"),
        (lambda x, y: DataLoader([{"a": x[0], "b": y[0]}]), r"keys \['a', 'b'\] holds the labels"),
        (lambda x, y: DataLoader(TensorDataset(x, torch.eye(3)[y]), 8), r"one label.*\(8, 3\)"),
        (lambda x, y: DataLoader(TensorDataset(x, y / y), 8), "NaN"),
        (lambda x, y: DataLoader([("some text", 0)]), "one tensor"),
        (lambda x, y: DataLoader([(x[0], 0), (x[1, :3], 1)]), r"one shape, got \(6,\) and \(3,\)"),
        (lambda x, y: DataLoader(TensorDataset(x[:0], y[:0])), "empty"),
        (lambda x, y: iter([(x, y)]), "only once"),
        (lambda x, y: DataLoader(Stream(lambda once=iter([(x, y)]): once), None), "ran dry"),  # noqa: B008
        (lambda x, y: [DataLoader(TensorDataset(x, y))] * 2, "2 training loaders"),
    ],
)
def test_a_loader_that_cannot_train_is_named(fit, blobs, make, cause):
    with pytest.raises(ValueError, match=cause):
        fit(make(*blobs))
