"""Fitting what turns scores into decisions and probabilities."""

import numpy as np

from qtorch_perceptron.metrics import Array, Labels, from_confusion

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
    sides: tuple[int, ...] = (1, -1),
) -> tuple[float, int]:
    """The threshold, and the side of it that is positive, which do best on weighted samples.

    Only thresholds at which the rarer class's recall reaches ``min_recall`` compete. Among
    equals, the one in the widest gap between values wins.
    """
    distinct, rank = np.unique(values, return_inverse=True)
    edges = np.concatenate([[np.nextafter(distinct[0], -np.inf) - 1e-6], distinct])
    gaps = np.append(np.diff(edges), 1e-6)
    below = np.zeros((2, len(edges)))
    for label in (0, 1):
        below[label, 1:] = np.bincount(rank, weights * (positive == label)).cumsum()
    split = np.stack([below, below[:, -1:] - below], axis=1)
    confusion = np.concatenate([split[:, ::side] for side in sides], axis=2)
    quality = from_confusion(confusion)[metric].round(12)
    if min_recall is not None:
        rare = int(positive.mean() <= 0.5)
        quality[confusion[rare, rare] < min_recall * below[rare, -1] - 1e-9] = -1
    best = np.argmax(np.where(quality == quality.max(), np.tile(gaps, len(sides)), -1))
    side, cut = divmod(int(best), len(edges))
    return float(edges[cut] + gaps[cut] / 2), sides[side]


def calibrate(scores: Array, labels: Labels, prior_biases: Array) -> tuple[float, Array]:
    """The temperature and biases under which ``softmax(scores / T + biases)`` is likeliest.

    As in Platt's method the targets are softened, so that no mistakes do not mean certainty.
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
    fitted = np.append(prior_biases, 0.0)
    for _ in range(50):  # Newton's method: this runs every epoch, and SciPy's set-up costs more
        logits = fitted[-1] * x + fitted[:-1, None]
        p = np.exp(logits - logits.max(0))
        p /= p.sum(0)
        excess, deviation = p - targets, x - (p * x).sum(0)
        gradient = np.append(excess.sum(1), np.vdot(excess, x)) + stiffness * (fitted - prior)
        hessian = np.diag(stiffness + np.append(p.sum(1), np.vdot(p, deviation**2)))
        hessian[:-1, :-1] -= p @ p.T
        hessian[-1, :-1] = hessian[:-1, -1] = (p * deviation).sum(1)
        step = np.linalg.solve(hessian, gradient)
        length = np.abs(step).max()
        fitted -= step / max(1.0, length / 2)
        if length < 1e-2:
            break
    # A negative slope would turn the model's ranking upside down.
    return float(spread / max(fitted[-1], 1e-2)), fitted[:-1]
