"""Networks that turn images into the features that a head reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from qtorch_perceptron.nn.conv import QuantumConv2d
from qtorch_perceptron.nn.memo import Memo
from qtorch_perceptron.nn.pretrained import pretrained_network

_REMEMBERED_BYTES = 2**29


def _to_features(width: int, features: int, stagger: float = 0.0) -> list[nn.Module]:
    # Centred features use both signs; the clamp stops gradients to those far from flipping.
    centre = nn.BatchNorm1d(features)
    centre.bias.data = torch.linspace(-stagger, stagger, features)
    return [nn.Linear(width, features, bias=False), centre, nn.Hardtanh()]


class _AveragePool(nn.AdaptiveAvgPool2d):
    """Also takes sides that the output's does not divide, which MPS refuses to pool."""

    def forward(self, images: Tensor) -> Tensor:
        side: Any = self.output_size
        height, width = images.shape[2:]
        if height % side == 0 and width % side == 0:
            return super().forward(images)
        rows, columns = (_windows(length, side).to(images) for length in (height, width))
        return rows @ images @ columns.T


def _windows(length: int, count: int) -> Tensor:
    """``(count, length)`` weights that average as adaptive pooling does."""
    cells, places = torch.arange(count)[:, None], torch.arange(length)
    inside = ((places + 1) * count > cells * length) & (places * count < (cells + 1) * length)
    return inside / inside.sum(1, keepdim=True)


class SmallCNN(nn.Module):
    """Blocks of 3x3 convolution, batch norm and ReLU, then a linear map to the features.

    Args:
        in_channels: The images' channels, times the levels of a binarizer in front.
        features: 64 features fill neurons of 6 qubits.
        stages: Each stage's block widths. The image is halved between stages.
        pooled: The side to which the last stage is averaged.
        dropout: The share dropped before the linear map.
        stagger: Spread the features' first offsets this far. With two classes, features that
            all flip at once give a verdict but no ranking, which costs ROC AUC.
        quantum: Make the first convolution a ``QuantumConv2d``, which needs binarised images.
    """

    def __init__(
        self,
        in_channels: int = 1,
        features: int = 64,
        *,
        stages: Sequence[Sequence[int]] = ((16, 32), (64,)),
        pooled: int = 4,
        dropout: float = 0.0,
        stagger: float = 0.0,
        quantum: bool = False,
    ) -> None:
        super().__init__()
        self.in_channels, self.features, self.stages = in_channels, features, stages
        self.pooled, self.dropout, self.stagger, self.quantum = pooled, dropout, stagger, quantum
        # Raw pixel values are standardised by their own running statistics.
        layers: list[nn.Module] = [] if quantum else [nn.BatchNorm2d(in_channels, affine=False)]
        channels = in_channels
        for index, widths in enumerate(stages):
            if index:
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
            for width in widths:
                convolution = (
                    nn.Conv2d(channels, width, 3, padding=1, bias=False)
                    if layers
                    else QuantumConv2d(channels, width, 3, padding=1)
                )
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                channels = width
        layers += [_AveragePool(pooled), nn.Flatten(), nn.Dropout(dropout)]
        self.layers = nn.Sequential(*layers, *_to_features(channels * pooled**2, features, stagger))
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] != self.in_channels:
            raise ValueError(
                f"SmallCNN has in_channels={self.in_channels} and takes (N, C, H, W), "
                f"got {tuple(images.shape)}"
            )
        return self.layers(images)


class Backbone(nn.Module):
    """A torchvision or timm classifier whose last linear layer gives the features.

    Args:
        name: A name from ``torchvision.models.list_models()``, or "timm/" and one of timm's. With
            a tag, as in "timm/resnet18.a1_in1k", it is pretrained, from the Hugging Face hub.
        features: 64 features fill neurons of 6 qubits.
        weights: A file with the network's state, a name for torchvision to download, such as
            "DEFAULT", or for timm "hf-hub:OWNER/MODEL". ``None`` starts from random weights.
        frozen: Train only the new last layer.
        size: Resize images to this side first.
    """

    def __init__(
        self,
        name: str = "resnet18",
        features: int = 64,
        *,
        weights: str | Path | None = "auto",
        frozen: bool = False,
        size: int | None = None,
    ) -> None:
        super().__init__()
        self.name, self.features, self.frozen, self.size = name, features, frozen, size
        self.weights = None  # A checkpoint holds them, so loading it downloads nothing.
        self.standardise = nn.BatchNorm2d(3, affine=False)
        network, width = pretrained_network(name, None if weights is None else str(weights))
        self.network = network.requires_grad_(not frozen)
        self.project = nn.Sequential(*_to_features(width, features))
        self._memo: Memo | None = None
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.train(mode and not self.frozen)
        return self

    def remember(self, sample: Tensor) -> None:
        """Until ``forget``, compute each image's frozen features once.

        They must not depend on the batch, so ``sample`` fixes how images are standardised.
        """
        if not self.standardise.num_batches_tracked:
            variance, mean = torch.var_mean(sample.float(), (0, 2, 3))
            state = {"running_mean": mean.expand(3), "running_var": variance.expand(3)}
            self.standardise.load_state_dict(state | {"num_batches_tracked": torch.tensor(1)})
        self._memo = Memo(_REMEMBERED_BYTES)

    def forget(self) -> None:
        self._memo = None

    def forward(self, images: Tensor) -> Tensor:
        if self._memo is None or self.network.training:
            return self.project(self._encode(images))
        self.standardise.eval()
        contents = images.float().numpy(force=True)
        features = self._memo.rows(contents, lambda new: self._encode(images[new]))
        self.standardise.train(self.training)
        return self.project(features.to(images))

    def _encode(self, images: Tensor) -> Tensor:
        from torchvision.transforms.v2.functional import resize

        if self.size is not None:
            images = resize(images, [self.size, self.size])
        return self.network(self.standardise(images.expand(-1, 3, -1, -1)))
