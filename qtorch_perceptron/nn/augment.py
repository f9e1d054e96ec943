"""Random distortions of training images."""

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
    ) -> None:
        super().__init__()
        self.degrees, self.shift, self.zoom, self.shear = degrees, shift, zoom, shear
        self.mirror, self.smooth, self.reflect = mirror, smooth, reflect

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4:
            raise ValueError(f"augmentation needs images (N, C, H, W), got {tuple(images.shape)}")
        with full_precision(images.device):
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
