"""Networks that turn images into the features that a head reads."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from qtorch_perceptron.nn.conv import QuantumConv2d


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
    """A torchvision classifier whose last linear layer gives the features.

    Args:
        name: A name from ``torchvision.models.list_models()``.
        features: 64 features fill neurons of 6 qubits.
        weights: Pretrained weights for torchvision to download, such as "DEFAULT".
        frozen: Train only the new last layer.
        size: Resize images to this side first.
    """

    def __init__(
        self,
        name: str = "resnet18",
        features: int = 64,
        *,
        weights: str | None = None,
        frozen: bool = False,
        size: int | None = None,
    ) -> None:
        from torchvision import models  # slow to import

        super().__init__()
        # ``weights`` is not kept: a checkpoint holds them, so loading it downloads nothing.
        self.name, self.features, self.frozen, self.size = name, features, frozen, size
        self.standardise = nn.BatchNorm2d(3, affine=False)
        self.network = models.get_model(name, weights=weights).requires_grad_(not frozen)
        path, last = list(self.network.named_modules())[-1]
        if not isinstance(last, nn.Linear) or hasattr(self.network, "aux_logits"):
            raise ValueError(f"name={name!r} does not end in a single linear layer; try resnet18")
        self.network.set_submodule(path, nn.Identity())
        self.project = nn.Sequential(*_to_features(last.in_features, features))
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.train(mode and not self.frozen)
        return self

    def forward(self, images: Tensor) -> Tensor:
        from torchvision.transforms.v2.functional import resize

        if self.size is not None:
            images = resize(images, [self.size, self.size])
        return self.project(self.network(self.standardise(images.expand(-1, 3, -1, -1))))
