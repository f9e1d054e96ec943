"""The module and the estimator price all of their work before they send any."""

import inspect
import io

import joblib
import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_score
from stand_ins import TOKEN, BareSampler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from qtorch_perceptron import (
    QuantumConv2d,
    QuantumPerceptronClassifier,
    QuantumPerceptronLayer,
    QuantumPerceptronModule,
    load,
    samplers,
)
from qtorch_perceptron.circuits import Paper
from qtorch_perceptron.devices import ShotBudgetError
from qtorch_perceptron.nn import Binarizer, PooledHead
from qtorch_perceptron.readout import ExactReadout, ReadoutOptions, SamplerReadout

Y = np.arange(22) % 2
X = np.random.default_rng(0).normal(4 * Y[:, None, None] * [[1, -1], [1, 1]], 1).astype("float32")
SMALL = {"levels": 1, "min_qubits": 3, "neurons_per_class": 1, "epochs": 2, "batch_size": 8}


def loader(**options):
    return DataLoader(TensorDataset(torch.tensor(X)[:, None], torch.tensor(Y)), 8, **options)


def module(quantum_front=False, **options):
    frontend = nn.Sequential(QuantumConv2d(1, 2, 1), nn.Flatten(), nn.Linear(8, 4))
    return QuantumPerceptronModule(
        binarizer=Binarizer(levels=1),
        frontend=frontend if quantum_front else None,
        head=PooledHead(1),
        **options,
    )


def exactly_enough(cloud, work):
    """``work(budget)`` is refused whole with one shot less than it spends. Returns its jobs."""
    work(10**6)
    shots, jobs = cloud.shots, len(cloud.sent)
    with pytest.raises(ShotBudgetError, match=f"needs {shots:,} shots.*nothing of it"):
        work(shots - 1)
    assert len(cloud.sent) == jobs
    return jobs


@pytest.mark.parametrize("quantum_front", [False, True])
@pytest.mark.parametrize("limits", [{"max_epochs": 2}, {"max_steps": 4}])
def test_a_trainers_fit(cloud, make_trainer, quantum_front, limits):
    def fit(budget):
        model = module(quantum_front, sampler=BareSampler(cloud), shots=5, shot_budget=budget)
        make_trainer(**limits).fit(model, loader(shuffle=True), loader())

    exactly_enough(cloud, fit)


@pytest.mark.parametrize("quantum_front", [False, True])
@pytest.mark.parametrize("command", ["validate", "test", "predict"])
def test_a_trainers_evaluation_is_a_job_for_each_layer(cloud, make_trainer, quantum_front, command):
    model, trainer = module(quantum_front), make_trainer(max_epochs=1)
    trainer.fit(model, loader())

    def evaluate(budget):
        model.set_readout(sampler=BareSampler(cloud), shots=5, shot_budget=budget)
        getattr(trainer, command)(model, loader())

    assert exactly_enough(cloud, evaluate) == 1 + quantum_front
    assert model.estimate(X).shots == cloud.shots


def test_predictions_follow_their_batches_also_when_those_are_shuffled(cloud, make_trainer):
    model, trainer = module(), make_trainer(max_epochs=3)
    trainer.fit(model, loader())
    model.set_readout(sampler=BareSampler(cloud), shots=100)
    labels = np.concatenate([labels for labels, _ in trainer.predict(model, loader())])
    assert np.mean(labels == Y) > 0.9
    model.set_readout(sampler=BareSampler(cloud), shots=100, shot_budget=4399)
    with pytest.raises(ShotBudgetError, match="this prediction needs 4,400"):
        trainer.predict(model, loader(shuffle=True))
    assert cloud.shots == 4400


def test_adaptive_shots_and_endless_fits_need_a_bound(cloud, make_trainer):
    model = module()
    make_trainer(max_epochs=1).fit(model, loader())
    with pytest.raises(ShotBudgetError, match="needs 45,056 shots"):
        model.set_readout(sampler=BareSampler(cloud)).predict(X, adaptive=True)
    with pytest.raises(ShotBudgetError, match="no end in sight"):
        make_trainer(max_epochs=-1, max_time="00:00:00:05").fit(model, loader())
    assert cloud.sent == []


def test_the_estimators_fit_with_its_twin(cloud):
    def fit(budget):
        options = {"sampler": BareSampler(cloud), "shots": 5, "shot_budget": budget}
        QuantumPerceptronClassifier(**SMALL, **options, random_state=0).fit(X, Y)

    exactly_enough(cloud, fit)


def test_the_folds_of_a_search_share_a_budget(cloud):
    estimator = QuantumPerceptronClassifier(**SMALL, sampler=BareSampler(cloud), shots=70)
    with pytest.raises(ShotBudgetError, match="shot_budget=10,000"):
        cross_val_score(estimator, X, Y, cv=2, error_score="raise")
    assert 5000 < cloud.shots < 10_000


def test_a_saved_estimator_or_module_holds_no_credential(ibm, cloud, make_trainer):
    sampler = samplers.ibm("ibm_manila")
    estimator = QuantumPerceptronClassifier(**SMALL).fit(X, Y)
    labels = estimator.predict(X)
    estimator.set_params(sampler=sampler).predict(X)
    assert cloud.shots == 22 * 2 * 1024
    joblib.dump([estimator, module(sampler=sampler)], file := io.BytesIO())
    assert TOKEN.encode() not in file.getvalue()
    assert estimator.sampler is sampler
    loaded = joblib.load(io.BytesIO(file.getvalue()))[0]
    for use in (lambda: loaded.predict(X), lambda: loaded.fit(X, Y)):
        with pytest.raises(RuntimeError, match="not saved"):
            use()
    assert np.array_equal(loaded.set_params(sampler=None).predict(X), labels)


def test_every_front_takes_the_same_options():
    for front, seed in (
        (QuantumPerceptronModule, "seed"),
        (QuantumPerceptronClassifier, "random_state"),
    ):
        wanted = ReadoutOptions.__annotations__.keys() - {"seed"} | {seed}
        assert wanted <= inspect.signature(front).parameters.keys()


def test_one_readout_object_serves_every_front(make_trainer, tmp_path):
    class Counting(ExactReadout):
        calls = 0

        def __call__(self, inputs, weights):
            self.calls += 1
            return super().__call__(inputs, weights)

    readout, trainer = Counting(), make_trainer(max_epochs=1)
    uses = [
        lambda: QuantumPerceptronLayer(2, 1, readout=readout)(torch.ones(2)),
        lambda: QuantumConv2d(1, 1, 1, readout=readout)(torch.ones(1, 2, 2)),
        lambda: QuantumPerceptronClassifier(**SMALL, readout=readout).fit(X, Y),
        lambda: trainer.fit(module(readout=readout), loader()),
        lambda: trainer.save_checkpoint(path) or load(path, readout=readout).predict(X),
    ]
    path = tmp_path / "model.ckpt"
    for use in uses:
        before = readout.calls
        use()
        assert readout.calls > before


def test_a_synthesis_of_ones_own():
    class Flipped(Paper):
        name = "flipped"

        def circuit(self, pattern, weight):
            return super().circuit(-pattern, weight)

    readout = SamplerReadout(samplers.fake_device("manila", scale=0), synthesis=Flipped())
    layer = QuantumPerceptronLayer(4, 1, readout=readout)
    assert layer(layer.weight) == 1
    assert readout.description.startswith("flipped circuits")
