"""Binary filters, found by clustering patches. No label is used."""

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.ops import product, to_sign_tensor

_ROUNDS = 5
# A patch that has fewer of its bits set is taken for background.
_LEAST_SET = 0.08


def cluster(patches: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """``count`` filters for ``(N, features)`` signs, each typical of the patches nearest to it.

    A filter is +1 where its patches have a bit set more often than patches in general. It thus
    looks for what sets them apart, and not for what all have in common.
    """
    busy = patches[patches.mean(1) > 2 * _LEAST_SET - 1]
    patches = busy if len(busy) >= count else patches
    # Equal filters would stay equal.
    distinct = np.unique(np.packbits(patches.numpy() > 0, axis=1), axis=0, return_index=True)[1]
    filters = patches[np.resize(rng.permutation(distinct), count)]
    unusual = patches - patches.mean(0)
    for _ in range(_ROUNDS):
        nearest = product(patches, filters).argmax(1)
        # A filter that no patch is nearest to keeps its signs.
        filters = to_sign_tensor((filters / 100).index_add_(0, nearest, unusual), torch.float32)
    return filters
