import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.preprocessing import minmax_scale, scale

from qtorch_perceptron import QuantumPerceptronClassifier
from qtorch_perceptron.data import Scale

RNG = np.random.default_rng(0)
IMAGES = load_digits().images[:400, None] / 16
TABLES = {load.__name__: load().data for load in (load_iris, load_wine, load_breast_cancer)}


def check(training, new):
    Scale.of(torch.tensor(training)).check(torch.tensor(new), {})


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("shape", [(1, 8, 8), (64,)])
@pytest.mark.parametrize(
    ("trained", "given", "ranges"),
    [
        ((0, 1), (0, 255), "from 0 to 2.*from 0 to 1\\."),
        ((0, 255), (0, 1), "from 0 to [01].*from 0 to 255"),
        ((0, 16), (0, 255), "from 0 to 2.*from 0 to 16"),
        ((0, 16), (0, 1), "from 0 to [01].*from 0 to 16"),
        ((0, 1), (-1, 1), "from -1 to .*from 0 to 1\\."),
        ((-1, 1), (0, 255), "from 0 to 2.*from -1 to 1\\."),
    ],
)
def test_images_on_another_scale_are_refused_with_both_ranges(trained, given, ranges, shape, count):
    training, new = (np.interp(IMAGES, (0, 1), s).reshape(-1, *shape) for s in (trained, given))
    with pytest.raises(ValueError, match=f"{ranges}.*check_range"):
        check(training, new[:count])


@pytest.mark.parametrize("top", [1, 16, 255])
@pytest.mark.parametrize("shape", [(1, 8, 8), (64,)])
def test_a_blank_dark_or_unusual_image_passes(top, shape):
    training, one = IMAGES.reshape(-1, *shape) * top, IMAGES[:1].reshape(1, *shape) * top
    hot = one.copy()
    hot.flat[0] = 50 * top
    noisy = one + RNG.normal(0, top / 10, one.shape)
    odd = [one * 0, one * 0 + top, one / 10, (one / top).round(), top - one, hot, noisy]
    for image in (*odd, RNG.random(one.shape) * top, np.concatenate(odd), training[:9] * 0):
        check(training, image)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "change", [scale, minmax_scale, lambda x: x * [1000, *[1] * (x.shape[1] - 1)]]
)
def test_a_rescaled_table_is_refused_either_way(name, change):
    for training, new in np.array([TABLES[name], change(TABLES[name])])[[[0, 1], [1, 0]]]:
        with pytest.raises(ValueError, match="another scale"):
            check(training, new[::3])


@pytest.mark.parametrize(
    "table", [*TABLES.values(), RNG.lognormal(0, 2, (300, 6)), RNG.poisson(0.2, (300, 40)) * 1.0]
)
def test_new_rows_of_the_same_kind_pass_alone_or_together(table):
    for values in (table, scale(table)):
        fitted, new = Scale.of(torch.tensor(values[::2])), torch.tensor(values[1::2])
        for rows in (*new.split(1), *new.split(5), new):
            fitted.check(rows, {})


def test_the_estimator_refuses_another_scale_unless_told_not_to():
    table, labels = load_wine(return_X_y=True)
    model = QuantumPerceptronClassifier(epochs=1, neurons_per_class=1).fit(table, labels)
    with pytest.raises(ValueError, match="another scale"):
        model.predict(scale(table))
    assert len(model.set_params(check_range=False).predict(scale(table))) == len(table)
