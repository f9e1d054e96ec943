import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from qtorch_perceptron.data import as_samples, conform

GREY = np.random.default_rng(0).integers(0, 256, (8, 1, 8, 8), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (3, 3, 6, 7), dtype=np.uint8)
LAST = COLOUR.transpose(0, 2, 3, 1)
FOLDER = {"shape": [1, 8, 8], "image_files": True}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (GREY, GREY),
        (GREY[::-1, 0], GREY[::-1]),
        (GREY.reshape(8, 64).astype(float), GREY),
        (GREY.reshape(8, 8, 8, 1).tolist(), GREY),
        (list(torch.tensor(GREY)), GREY),
        (torch.tensor(GREY, dtype=torch.bfloat16, requires_grad=True), GREY),
        (pd.DataFrame(GREY.reshape(8, 64)), GREY),
        ([Image.fromarray(image[0]).convert("RGB") for image in GREY], GREY),
        (Image.fromarray(GREY[0, 0]), GREY[:1]),
        (GREY[0, 0], GREY[:1]),
        (list(GREY[0, 0]), GREY[:1]),
        (GREY[0].ravel(), GREY[:1]),
        ([], GREY[:0]),
        (np.empty((0, 64)), GREY[:0]),
        (COLOUR, COLOUR),
        (LAST, COLOUR),
        (LAST[0], COLOUR[:1]),
        (COLOUR[0], COLOUR[:1]),
        (GREY[:, 0], GREY.reshape(8, 64)),
        (Image.fromarray(GREY[0, 0]), GREY[:1].reshape(1, 64)),
        ([0.5, -1], np.float32([[0.5, -1]])),
        ([[0.5], [2]], np.float32([[0.5], [2]])),
        (GREY.reshape(8, 64), GREY[:, 0]),
    ],
)
def test_conform(given, expected):
    result = conform(given, {"shape": list(expected.shape[1:])})
    torch.testing.assert_close(result, torch.tensor(expected.copy()), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("given", "shape"),
    [
        ((5, 63), (1, 8, 8)),
        ((5, 4, 16), (1, 8, 8)),
        ((5, 16, 16), (1, 8, 8)),
        ((8, 8), (64,)),
        ((5, 7, 6, 3), (3, 6, 7)),
        ((5, 126), (3, 6, 7)),
        ((), (4,)),
    ],
)
def test_a_wrong_size_names_both_shapes(given, shape):
    with pytest.raises(ValueError, match="shape") as error:
        conform(np.zeros(given), {"shape": list(shape)})
    assert str(given) in str(error.value)
    assert str(shape) in str(error.value)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, np.nan], "NaN"),
        ([1, 1e300], "finite"),
        (["a", "b"], "numbers"),
        ([[1, 2], [1]], "size"),
    ],
)
def test_bad_values_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        conform(given, {"shape": [2]})


def test_frame_columns_are_matched_by_name():
    layout = {"shape": [2], "features": ["a", "b"]}
    frame = pd.DataFrame({"label": ["x"], "B": [2], "a": [1]})
    assert conform(frame, layout).tolist() == [[1, 2]]
    assert conform(pd.DataFrame([[1, 2]]), layout).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"lacks.*'a'"):
        conform(frame[["label", "B"]], layout)


def test_arrays_of_decoded_files_are_treated_as_the_files_were():
    assert np.array_equal(conform(GREY.astype(np.uint16) * 257, FOLDER), GREY)
    assert np.array_equal(conform(GREY > 99, FOLDER), (GREY > 99) * 255)
    assert np.array_equal(conform(np.stack([GREY[:, 0]] * 3, axis=-1), FOLDER), GREY)
    larger = [image[0].repeat(n, axis=0).repeat(n, axis=1) for n, image in enumerate(GREY, 1)]
    assert np.array_equal(conform(larger, FOLDER | {"full_shape": [1, 16, 16]}), GREY)
    with pytest.raises(ValueError, match=r"\(16, 16\)"):
        conform(larger, FOLDER)


def test_a_16_bit_picture_keeps_its_values_for_a_model_of_16_bit_arrays():
    values = GREY[0, 0].astype(np.uint16) * 100
    result = conform(Image.fromarray(values), {"shape": [1, 8, 8], "16_bit": True})
    np.testing.assert_allclose(result[0, 0], values, rtol=1e-6)


def test_as_samples():
    assert np.array_equal(as_samples(LAST), COLOUR)
    assert np.array_equal(as_samples(COLOUR), COLOUR)
    assert np.array_equal(as_samples(GREY[:, 0]), GREY)
    torch.testing.assert_close(as_samples([[256, -1]]), torch.tensor([[256.0, -1.0]]))
    with pytest.raises(ValueError, match=r"\(3,\)"):
        as_samples([1, 2, 3])
