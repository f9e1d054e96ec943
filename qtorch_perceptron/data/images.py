"""One picture to `(C, H, W)` pixels on the 8-bit scale, and the choice of a size."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.records import compact

DEFAULT_SIZE = 32
LEVELS_PER_8_BIT_LEVEL = 257  # 65,535 / 255
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp"}
    | {".pbm", ".pgm", ".ppm", ".pnm"}
)
# Pillow goes by content, and some of its other decoders start programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


def open_image(path: Path) -> Image.Image:
    """Decode a file, after checking the size that its header gives."""
    too_large = f"{path}: the image is over the limit of {limits.MAX_PIXELS:,} pixels. Shrink it."
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            image = Image.open(file, formats=_FORMATS)
            fits = image.width * image.height <= limits.MAX_PIXELS
            # A camera's JPEG may carry previews as further frames.
            several = image.format != "MPO" and getattr(image, "is_animated", False)
            if fits:
                image.load()
        except Image.DecompressionBombError as error:
            raise ValueError(too_large) from error
        except MemoryError as error:
            raise ValueError(f"{path}: not enough memory to decode it. Shrink it.") from error
        except Exception as error:  # Decoders raise many types.
            cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
            raise ValueError(f"{path}: corrupt image ({cause}). Replace or remove it.") from error
    if not fits:
        raise ValueError(too_large)
    if several:
        raise ValueError(f"{path}: the file holds several frames. Save each as its own image.")
    return image


def as_displayed(image: Image.Image) -> Image.Image:
    """Return the picture upright and opaque, in mode L, RGB or F, with white at 255."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        levels = np.asarray(image, dtype=np.float32) / LEVELS_PER_8_BIT_LEVEL
        return Image.fromarray(compact(levels))
    if image.mode == "F":
        return Image.fromarray(compact(np.asarray(image)))
    if image.has_transparency_data:
        return _on_background(image.convert("RGBA"))
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def pixels(image: Image.Image, height: int, width: int) -> np.ndarray:
    """Resize an `as_displayed` picture. It gets one channel if it has no colour, else three."""
    values = np.asarray(image.resize((width, height), Image.Resampling.BOX))
    if values.ndim == 2:
        return values[None]
    planes = values.transpose(2, 0, 1)
    return planes[:1] if (planes[1:] == planes[0]).all() else planes


def resize_batch(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize `(N, C, H, W)` values exactly as `pixels` resizes a file."""
    resized = np.empty((*images.shape[:2], height, width), images.dtype)
    for plane in np.ndindex(images.shape[:2]):
        resized[plane] = pixels(Image.fromarray(images[plane]), height, width)[0]
    return resized


def reduced_size(height: int, width: int, size: int | None) -> tuple[int, int]:
    """Shrink the longer side to `size`, keeping the proportions. Never enlarge."""
    scale = min(1, (size or DEFAULT_SIZE) / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _on_background(image: Image.Image) -> Image.Image:
    def on(colour: str) -> Image.Image:
        background = Image.new("RGB", image.size, colour)
        background.paste(image, mask=image)
        return background

    on_white = on("white")
    # White strokes would vanish on white.
    return on_white if ImageOps.invert(on_white).getbbox() else on("black")
