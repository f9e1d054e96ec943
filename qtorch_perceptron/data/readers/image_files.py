"""Image files, reduced one by one as they are read."""

from collections.abc import Iterable
from pathlib import Path
from statistics import median_low

import numpy as np
from tqdm import tqdm

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.arrays import conform_rows
from qtorch_perceptron.data.images import as_displayed, open_image, pixels, reduced_size
from qtorch_perceptron.data.records import Layout, Request, compact

_IMAGES_TO_SIZE_UP = 50


def read_images(root: Path, names: list[str], request: Request) -> tuple[np.ndarray, Layout]:
    if request.layout:
        limits.check_bytes(int(np.prod(request.layout["shape"])) * len(names), root)
        files = (root / name for name in _with_progress(names))
        return np.concatenate([conform_rows([open_image(f)], request.layout, f) for f in files]), {}
    sample = names[:: -(-len(names) // _IMAGES_TO_SIZE_UP)]
    widths, heights = zip(*(as_displayed(open_image(root / n)).size for n in sample), strict=True)
    typical = median_low(heights), median_low(widths)
    height, width = reduced_size(*typical, request.size)

    images = []
    channels, resized = 0, False
    for name in _with_progress(names):
        image = as_displayed(open_image(root / name))
        resized |= image.size != (width, height)
        images.append(pixels(image, height, width))
        if len(images[-1]) > channels:
            channels = len(images[-1])
            limits.check_features(images[-1].size, root, "Set a smaller size.")
            limits.check_bytes(images[-1].nbytes * len(names), root)
    inputs = np.stack([np.broadcast_to(image, (channels, height, width)) for image in images])
    layout: Layout = {"image_files": True}
    if resized:
        layout["full_shape"] = [channels, *typical]
    return compact(inputs), layout


def _with_progress(names: list[str]) -> Iterable[str]:
    return tqdm(names, desc="Reading images", delay=2, leave=False, disable=None)
