"""Making features count alike, as votes that are all of one size need."""

import numpy as np
import torch
from torch import Tensor, nn

# This share of the mean variance is added to each feature's, so that no rare one is blown up.
_FLOOR = 0.2
# The directions that are damped, and how many samples each of them needs.
_DIRECTIONS, _SAMPLES_A_DIRECTION = 64, 8
_ROUNDS = 3


class Whitening(nn.Module):
    """Standardises features, and damps the few directions in which many of them move together.

    Those directions would drown the rest. The whitened features have a mean square length of one.
    They are never formed, since it is cheaper to transform what they are multiplied with.
    """

    means: Tensor
    scales: Tensor
    # Orthogonal rows. The square of a row's length is the share of its direction that is dropped.
    damping: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(features))
        self.register_buffer("scales", torch.ones(features))
        self.register_buffer("damping", torch.zeros(_DIRECTIONS, features))

    def fit(self, features: Tensor, rng: np.random.Generator) -> None:
        """Fit it to ``(N, features)`` training values, with no labels."""
        from sklearn.utils.extmath import randomized_svd  # slow to import

        variances, means = torch.var_mean(features, 0, correction=0)
        if not variances.any():
            raise ValueError(
                "all training samples give the same features: there is nothing to learn"
            )
        scales = (variances + _FLOOR * variances.mean()).rsqrt()
        standard = (features - means).mul_(scales)
        count = min(_DIRECTIONS, min(standard.shape) // _SAMPLES_A_DIRECTION)
        _, sizes, directions = randomized_svd(
            standard.numpy(), count + 1, n_iter=_ROUNDS, random_state=int(rng.integers(2**32))
        )
        # Each is brought down to the first that is left alone, if that holds anything.
        count = min(count, int(np.sum(sizes > 1e-3 * sizes[0])) - 1)
        dropped = 1 - sizes[count] / sizes[:count, None]
        self.damping[:count] = torch.from_numpy(directions[:count] * np.sqrt(dropped))
        self.means.copy_(means)
        self.scales.copy_(scales / self._damp(standard).square_().sum(1).mean().sqrt())

    def products(self, features: Tensor, rows: Tensor) -> Tensor:
        """``whitened @ rows.T``."""
        rows = self._damp(rows).mul_(self.scales)
        return features @ rows.T - rows @ self.means

    def sums(self, features: Tensor, weights: Tensor) -> Tensor:
        """``weights.T @ whitened``."""
        sums = weights.T @ features - weights.sum(0)[:, None] * self.means
        return self._damp(sums.mul_(self.scales))

    def _damp(self, rows: Tensor) -> Tensor:
        return torch.addmm(rows, rows @ self.damping.T, self.damping, alpha=-1)
