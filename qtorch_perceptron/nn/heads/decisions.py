"""Fitting what turns scores into decisions and probabilities."""

import numpy as np

from qtorch_perceptron.metrics import Array, Labels, from_confusion

# How far outside all values a threshold lies that calls every sample alike.
_BEYOND = 1e-3
# Strengths of the priors that steady a calibration on few samples.
_BIAS_PRIOR = 2.0
_SLOPE_PRIOR = 0.05


def best_threshold(
    values: Array,
    positive: np.ndarray,
    weights: Array,
    *,
    metric: str,
    min_recall: float | None = None,
) -> float:
    """The threshold above which calling weighted samples positive does best.

    Only thresholds at which the rarer class's recall reaches ``min_recall`` compete. Among
    equals, the one in the widest gap between values wins.
    """
    distinct, rank = np.unique(values, return_inverse=True)
    edges = np.concatenate([[distinct[0] - _BEYOND], distinct])
    gaps = np.append(np.diff(edges), _BEYOND)
    below = np.zeros((2, len(edges)))
    for label in (0, 1):
        below[label, 1:] = np.bincount(rank, weights * (positive == label)).cumsum()
    confusion = np.stack([below, below[:, -1:] - below], axis=1)
    quality = from_confusion(confusion)[metric].round(12)
    if min_recall is not None:
        rare = int(positive.mean() <= 0.5)
        quality[confusion[rare, rare] < min_recall * below[rare, -1] - 1e-9] = -1
    best = np.argmax(np.where(quality == quality.max(), gaps, -1))
    return float(edges[best] + gaps[best] / 2)


def calibrate(
    scores: Array, labels: Labels, prior_biases: Array, start: tuple[float, Array]
) -> tuple[float, Array]:
    """The temperature and biases under which ``softmax(scores / T + biases)`` is likeliest.

    As in Platt's method the targets are softened, so that no mistakes do not mean certainty.
    The search begins at ``start``, the temperature and biases so far.
    """
    count, classes = scores.shape
    x = np.ascontiguousarray(scores.T)
    x = x - x.mean(0)
    spread = x.std() or 1.0
    x /= spread
    doubt = 1 / (np.bincount(labels)[labels] * classes + 2)
    targets = np.tile(doubt / (classes - 1), (classes, 1))
    targets[labels, np.arange(count)] = 1 - doubt
    prior = np.append(prior_biases, 1.0)
    stiffness = np.append(np.full(classes, _BIAS_PRIOR), _SLOPE_PRIOR)

    def assess(fitted: Array) -> tuple[float, Array, Array]:
        """The loss and the probabilities under the biases and, last, the slope in ``fitted``."""
        logits = fitted[-1] * x + fitted[:-1, None]
        logits -= logits.max(0)
        odds = np.exp(logits)
        totals = odds.sum(0)
        penalty = stiffness @ (fitted - prior) ** 2 / 2
        return np.log(totals).sum() - np.vdot(targets, logits) + penalty, odds / totals, fitted

    loss, p, fitted = assess(np.append(start[1], spread / start[0]))
    if loss > count * np.log(classes):
        loss, p, fitted = assess(np.append(prior_biases, 0.0))
    for _ in range(50):  # Newton's method: this runs every epoch, and SciPy's set-up costs more
        excess, deviation = p - targets, x - (p * x).sum(0)
        gradient = np.append(excess.sum(1), np.vdot(excess, x)) + stiffness * (fitted - prior)
        hessian = np.diag(stiffness + np.append(p.sum(1), np.vdot(p, deviation**2)))
        hessian[:-1, :-1] -= p @ p.T
        hessian[-1, :-1] = hessian[:-1, -1] = (p * deviation).sum(1)
        step = np.linalg.solve(hessian, gradient)
        if np.abs(step).max() < 0.02:
            break
        while (tried := assess(fitted - step))[0] > loss:
            step /= 2
        loss, p, fitted = tried
    # A negative slope would turn the model's ranking upside down.
    return float(spread / max(fitted[-1], 1e-2)), fitted[:-1]
