"""A quantum convolution, pooling and binary votes: a network with no backprop."""

from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.nn.conv import QuantumConv2d
from qtorch_perceptron.nn.filters import cluster
from qtorch_perceptron.nn.heads.base import ClassWeight
from qtorch_perceptron.nn.heads.evidence import Evidence
from qtorch_perceptron.nn.heads.table import TableHead
from qtorch_perceptron.nn.heads.voting import Votes, Voting
from qtorch_perceptron.nn.memo import Memo
from qtorch_perceptron.nn.whitening import Whitening
from qtorch_perceptron.ops import amplitudes, full_precision, to_sign_tensor
from qtorch_perceptron.readout import Demand

# The filters come from about this many patches of this many images, and the features' statistics
# from those images.
_PATCHES, _IMAGES = 40_000, 2048
# Puts the scores on the scale for which the counter rule's defaults are made.
_SCALE = 0.2
# A cut lies this far above a blank patch's amplitude, or shot noise would wake the filter all over
# the background. It is three standard deviations at 1,024 shots.
_CLEARANCE = 3 / 64
# Added under the root, which would otherwise blow up the faint responses that shot noise makes.
_FLOOR = 4e-5
# Cells overlap, so that a stroke that moves a little stays in the same ones.
_REACH = 1.5
_REMEMBERED_BYTES, _FEATURES_AT_ONCE = 2**31, 2**22


class ConvHead(TableHead):
    """Quantum filters read every patch, and their pooled responses vote on the classes.

    The filters are clustered from training patches and then stay fixed. A response is the part of
    an amplitude above its filter's cut. A feature is the fourth root of a filter's mean squared
    response in one cell of the image. It is whitened, and then votes +1 or -1 for each class. The
    head's output is each class's summed votes, since an image has far too many readouts to keep.

    Args:
        filters: The channels of the ``QuantumConv2d``. Each costs a circuit for every pixel.
        kernel_size: The side of a patch. It is odd, so that a patch has a middle pixel.
        cells: The side of the grid of overlapping cells.
        active: The share of training patches that a filter responds to, at the most.
    """

    reads_whole_patterns = False
    # Flipped bits would not suit the cuts, which are fitted to clean ones.
    flip_rate = 0.0

    layer: QuantumConv2d  # type: ignore[assignment]
    # The weights of the cells' means, down and across the image.
    _rows: Tensor
    _columns: Tensor
    cuts: Tensor
    _memo: Memo | None = None

    def __init__(
        self,
        filters: int = 1024,
        *,
        kernel_size: int = 5,
        cells: int = 4,
        active: float = 0.08,
        metric: str | None = None,
        min_recall: float | None = None,
        class_weight: ClassWeight = "auto",
    ) -> None:
        super().__init__(metric=metric, min_recall=min_recall, class_weight=class_weight)
        require_positive(filters=filters, kernel_size=kernel_size, cells=cells)
        if not kernel_size % 2:
            raise ValueError(f"kernel_size must be odd, got {kernel_size}")
        if not 0 < active <= 1:
            raise ValueError(f"active must be above 0 and at most 1, got {active}")
        self.filters, self.kernel_size = filters, kernel_size
        self.cells, self.active = cells, active

    @property
    def circuits(self) -> int:
        return self.filters * prod(self.shape[1:])

    @property
    def counters(self) -> list[nn.Parameter]:
        return [self.table_counters]

    def make_layer(self, neurons: int, seed: int) -> QuantumConv2d:  # type: ignore[override]
        if len(self.shape) != 3:
            raise ValueError(f"a ConvHead reads images, but the samples have shape {self.shape}")
        layer = QuantumConv2d(
            self.shape[0], self.filters, self.kernel_size, padding="same", seed=seed
        )
        return layer.requires_grad_(False)

    def build(self, features: int, classes: int, seed: int, shape: tuple[int, ...] = ()) -> None:
        super().build(features, classes, seed, shape)
        for name, side in zip(("_rows", "_columns"), self.shape[1:], strict=True):
            self.register_buffer(name, _cells(side, min(self.cells, side)), persistent=False)
        voters = len(self._rows) * len(self._columns) * self.filters
        self.make_table(classes, voters, seed, spread=0.01)
        self.register_buffer("cuts", torch.zeros(self.filters))
        self.whitening = Whitening(voters)

    @torch.no_grad()
    def adapt(self, signs: Tensor, seed: int) -> None:
        rng = np.random.default_rng([seed, 2])
        signs = signs[rng.permutation(len(signs))[:_IMAGES]]
        self._fit_filters(self._images(signs), rng)
        self.whitening.fit(self.pooled(signs), rng)

    def remember(self) -> None:
        self._memo = Memo(_REMEMBERED_BYTES)

    def forget(self) -> None:
        self._memo = None

    def pooled(self, patterns: Tensor) -> Tensor:
        """The features of ``(B, features)`` patterns, as ``(B, cells * cells * filters)``."""
        images = self._images(patterns)
        if self._memo is None or not self.layer.readout.is_exact:
            return self._read(images).to(self.cuts)
        contents = np.packbits(patterns.numpy(force=True) > 0, axis=1)
        return self._memo.rows(contents, lambda new: self._read(images[new])).to(self.cuts)

    def pool(self, responses: Tensor) -> Tensor:
        """The features of ``(B, rows, columns, filters)`` responses, which it overwrites."""
        bands = (self._rows @ responses.square_().flatten(2)).unflatten(2, responses.shape[2:])
        return (self._columns @ bands).flatten(1).add_(_FLOOR).sqrt_().sqrt_()

    def forward(self, patterns: Tensor) -> Tensor:
        # The layer is called many times, and a budget must refuse all of them or none.
        demand = Demand(self.layer.num_qubits, self.circuits * len(patterns))
        self.layer.readout.approve([demand], "reading these images")
        parts = patterns.split(max(1, _FEATURES_AT_ONCE // len(self.whitening.means)))
        return torch.cat([self._sums(self.pooled(part)) for part in parts])

    def scores(self, readouts: Tensor) -> Tensor:
        return readouts

    def vote(self, signs: Tensor, labels: Tensor, voting: Voting) -> Votes:
        if voting.on_patterns:
            raise ValueError("a ConvHead passes no error back: freeze the front-end, or drop it")
        features = self.pooled(signs)
        errors = self.class_errors(self._sums(features), labels, voting)
        return Votes([self.whitening.sums(features, errors)])

    def evidence(self, patterns: Tensor) -> Evidence:
        raise ValueError("a ConvHead cannot spend its shots adaptively: drop adaptive=True")

    def _images(self, patterns: Tensor) -> Tensor:
        return patterns[:, : prod(self.shape)].unflatten(1, self.shape)

    def _read(self, images: Tensor) -> Tensor:
        """In half precision, so that a large training set's features fit in memory."""
        features = self.cuts.new_empty(len(images), len(self.whitening.means), dtype=torch.half)
        start = 0
        with full_precision(images.device):
            # Into one tensor, since many small results would fragment the memory.
            for part in self.layer.scan(images):
                features[start : start + len(part)] = self.pool(part.sub_(self.cuts).relu_())
                start += len(part)
        return features

    def _sums(self, features: Tensor) -> Tensor:
        with full_precision(features.device):
            return self.whitening.products(features, self.table) * _SCALE

    def _fit_filters(self, images: Tensor, rng: np.random.Generator) -> None:
        share = min(1, _PATCHES / (len(images) * prod(self.shape[1:])))
        parts = (self.layer.patches(part).flatten(0, 2) for part in images.char().split(32))
        patches = torch.cat(
            [part[torch.from_numpy(rng.random(len(part)) < share)] for part in parts]
        )
        patches = to_sign_tensor(patches, torch.float32)
        counters = self.layer.counters
        counters[:, : patches.shape[1]] = cluster(patches, self.filters, rng)
        strengths = amplitudes(patches, counters).abs_().numpy()
        cuts = torch.from_numpy(np.quantile(strengths.T, 1 - self.active, axis=1))
        blank = amplitudes(-torch.ones_like(patches[:1]), counters)[0].abs_()
        self.cuts.copy_(cuts.maximum(blank + _CLEARANCE))


def _cells(length: int, count: int) -> Tensor:
    """``(count, length)`` weights of means, which fall to zero ``_REACH`` cells away."""
    places = (torch.arange(length) + 0.5) * count / length - 0.5
    weights = (1 - (places - torch.arange(count)[:, None]).abs() / _REACH).clamp_min(0)
    return weights / weights.sum(1, keepdim=True)
