from types import SimpleNamespace

import numpy as np
import pytest
import torch

from qtorch_perceptron import QuantumPerceptronClassifier
from qtorch_perceptron.nn import PooledHead
from qtorch_perceptron.nn.adaptive import read_adaptively


@pytest.mark.parametrize(
    ("head", "saving"), [("pooled", 10), ("one-vs-all", 1.5), ("one-vs-one", 2)]
)
def test_few_shots_give_the_exact_decisions(all_digits, head, saving):
    images, labels = all_digits
    classifier = QuantumPerceptronClassifier(head=head, epochs=6, random_state=0)
    model = classifier.fit(images[:1200], labels[:1200]).model_
    exact = classifier.predict(images[1200:])
    patterns = model.patterns(torch.tensor(images[1200:]))
    with pytest.raises(ValueError, match="set shots"):
        read_adaptively(model.head, patterns)
    model.set_readout(shots=1024, seed=0)
    adaptive = model.head.decide(read_adaptively(model.head, patterns)[1])
    spent = model.readouts[0].shots_used
    assert (adaptive == exact).mean() > (classifier.predict(images[1200:]) == exact).mean() - 0.02
    assert spent * saving < 1024 * len(exact) * model.head.layer.out_features


def test_a_class_that_has_dropped_out_cannot_win():
    class Scripted(PooledHead):
        def scores(self, readouts):
            return readouts

        def evidence(self, patterns):
            known = iter(torch.tensor([[[9.0, 8, 5]], [[3, 4, 5]]]))
            return SimpleNamespace(
                add=lambda *_: next(known), errors=lambda _: np.ones((1, 3)), keep=lambda _: None
            )

    head = Scripted(1)
    head.build(2, 3, seed=0)
    head.layer.set_readout(shots=32)
    assert read_adaptively(head, torch.ones(1, 2))[1].tolist() == [[3, 4, 0]]
