"""Random distortions of training images."""

from math import radians

import torch
from torch import Tensor, nn

from qtorch_perceptron.ops import full_precision

# Images distorted alike. Each group costs one torchvision call.
_GROUP = 16


class Augment(nn.Module):
    """torchvision's affine warp and mirroring, drawn afresh for small groups of a batch.

    Unlike ``RandomAffine`` it shifts by fractions of a pixel, which small images need.

    Args:
        degrees: The largest rotation.
        shift: The largest shift, as a share of the image's side.
        zoom: The largest change of scale, as a share.
        shear: The largest shear, in degrees.
        mirror: Swap left and right in half of the images.
        smooth: Interpolate between pixels. Turn it off where blur would hide a fine texture.
        reflect: Fill uncovered borders with the image's reflection, in place of zeros.
        sharp: Interpolate bicubically, which blurs tiny images less, and distort each image in a
            way of its own.
        below: Have a fit use it only on images, and only if it has fewer than this many.
    """

    def __init__(
        self,
        *,
        degrees: float = 10.0,
        shift: float = 0.06,
        zoom: float = 0.1,
        shear: float = 10.0,
        mirror: bool = False,
        smooth: bool = True,
        reflect: bool = False,
        sharp: bool = False,
        below: int | None = None,
    ) -> None:
        super().__init__()
        self.degrees, self.shift, self.zoom, self.shear = degrees, shift, zoom, shear
        self.mirror, self.smooth, self.reflect = mirror, smooth, reflect
        self.sharp, self.below = sharp, below
        if sharp and not smooth:
            raise ValueError("sharp=True interpolates, and smooth=False does not: drop one of them")

    def suits(self, samples: float, shape: tuple[int, ...]) -> bool:
        """Whether a fit on this many samples of this shape should use it."""
        return self.below is None or (len(shape) == 3 and samples < self.below)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4:
            raise ValueError(f"augmentation needs images (N, C, H, W), got {tuple(images.shape)}")
        with full_precision(images.device):
            if self.sharp:
                return self._distort_sharply(images.float())
            return torch.cat([self._distort(group) for group in images.float().split(_GROUP)])

    def _distort(self, images: Tensor) -> Tensor:
        from torchvision.transforms.v2 import InterpolationMode, functional  # slow to import

        turn, right, down, zoom, shear, side = (2 * torch.rand(6) - 1).tolist()
        if self.mirror and side > 0:
            images = functional.horizontal_flip_image(images)
        height, width = images.shape[2:]
        border = min(height, width) // 4 if self.reflect else 0
        if border:
            images = functional.pad_image(images, [border], padding_mode="reflect")
        warped = functional.affine_image(
            images,
            angle=turn * self.degrees,
            translate=[right * self.shift * width, down * self.shift * height],
            scale=1 + zoom * self.zoom,
            shear=[shear * self.shear, 0.0],
            interpolation=InterpolationMode.BILINEAR if self.smooth else InterpolationMode.NEAREST,
        )
        return warped[..., border : border + height, border : border + width]

    def _distort_sharply(self, images: Tensor) -> Tensor:
        """torchvision's warp has no bicubic mode."""
        turn, right, down, zoom, shear, side = 2 * torch.rand(6, len(images)) - 1
        turn, zoom, shear = (
            turn * radians(self.degrees),
            1 + zoom * self.zoom,
            shear * radians(self.shear),
        )
        way = torch.where((side > 0) & self.mirror, -zoom, zoom)
        aspect = images.shape[2] / images.shape[3]
        across = turn.cos() * way, (shear.tan() - turn.sin()) * way * aspect, 2 * self.shift * right
        along = turn.sin() * zoom / aspect, turn.cos() * zoom, 2 * self.shift * down
        matrices = torch.stack([*across, *along], 1).view(-1, 2, 3).to(images)
        grid = nn.functional.affine_grid(matrices, list(images.shape), align_corners=False)
        border = "reflection" if self.reflect else "zeros"
        return nn.functional.grid_sample(images, grid, "bicubic", border, align_corners=False)
