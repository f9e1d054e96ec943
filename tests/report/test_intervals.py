import numpy as np
import pytest
from scipy.stats import binomtest

from qtorch_perceptron.nn.heads import Evaluation
from qtorch_perceptron.report import with_intervals
from qtorch_perceptron.report.intervals import Estimate, lead


@pytest.mark.parametrize(("right", "samples"), [(0, 5), (19, 20), (361, 361), (9650, 10_000)])
def test_a_shares_interval_is_wilsons(right, samples):
    expected = binomtest(right, samples).proportion_ci(method="wilson")
    estimate = Estimate.of(right / samples, samples)
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("samples", "text"),
    [(150, "0.97 (0.92 to 0.99)"), (10_000, "0.967 (0.963 to 0.971)"), (10**6, "0.9672 (0.9668")],
)
def test_more_samples_earn_more_digits(samples, text):
    assert str(Estimate.of(0.96721, samples)).startswith(text)


@pytest.mark.parametrize("priors", [[0.8, 0.2], [0.6, 0.25, 0.15]])
def test_every_interval_covers_the_truth_and_is_not_far_too_wide(priors):
    rng = np.random.default_rng(0)

    def draw(samples):
        labels = rng.choice(len(priors), samples, p=priors)
        scores = rng.normal(size=(samples, len(priors))) + 1.5 * np.eye(len(priors))[labels]
        chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
        return Evaluation(labels, scores.argmax(1), chances, scores, scores)

    tests = [with_intervals(draw(200)) for _ in range(200)]
    for name, truth in draw(100_000).metrics().items():
        values, lows, highs = np.transpose([list(vars(test[name]).values()) for test in tests])
        assert np.mean((lows <= truth) & (truth <= highs)) > 0.9, name
        assert np.mean(highs - lows) < 1.5 * 2 * 1.96 * values.std(), name


@pytest.mark.parametrize(("wins", "losses", "side"), [(6, 0, 1), (5, 0, 0), (0, 6, -1), (0, 0, 0)])
def test_a_lead_needs_enough_disagreements(wins, losses, side):
    ours = np.repeat([0, 1, 0], [wins, losses, 50])
    theirs = np.repeat([1, 0, 0], [wins, losses, 50])
    assert lead(np.zeros_like(ours), ours, theirs) == side
