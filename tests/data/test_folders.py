import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from qtorch_perceptron.data import conform, limits, read_inputs
from qtorch_perceptron.data.readers.folders import read_folder
from qtorch_perceptron.data.records import Request


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def fill(root, images, folders=("a", "b")):
    for number, image in enumerate(images):
        save(root / folders[number % len(folders)] / f"{number}.png", image)
    return root


def turned(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    return np.rot90(pixels), {"exif": exif}


def in_palette(pixels):
    image = Image.fromarray(255 - pixels)
    image.putpalette([255 - level for level in range(256) for _ in range(3)])
    return image, {}


def ink_in_alpha(pixels):
    return np.dstack([np.zeros_like(pixels), 255 - pixels]), {}


FORMS = {
    "plain.PNG": lambda pixels: (pixels, {}),
    "plain.bmp": lambda pixels: (pixels, {}),
    "plain.TIF": lambda pixels: (pixels, {"compression": "tiff_lzw"}),
    "plain.gif": lambda pixels: (pixels, {}),
    "rgb.png": lambda pixels: (np.dstack([pixels] * 3), {}),
    "cmyk.tiff": lambda pixels: (Image.fromarray(pixels).convert("CMYK"), {}),
    "opaque.png": lambda pixels: (Image.fromarray(pixels).convert("RGBA"), {}),
    "black ink.png": ink_in_alpha,
    "white ink.png": lambda pixels: (np.dstack([np.full_like(pixels, 255), pixels]), {}),
    "palette.png": in_palette,
    "16 bit.png": lambda pixels: (pixels.astype(np.uint16) * 257, {}),
    "16 bit.tif": lambda pixels: ((pixels.astype(np.uint16) * 257).astype(">u2"), {}),
    "float.tif": lambda pixels: (pixels.astype(np.float32), {}),
    "turned.png": turned,
    "turned.tif": turned,
    "larger.png": lambda pixels: (pixels.repeat(3, axis=0).repeat(3, axis=1), {}),
}


@pytest.fixture
def grey(digits):
    return digits[0][:12, :, 1:7] * 15


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_like_the_clean_file(tmp_path, grey, name):
    fill(tmp_path, grey[:2])
    image, options = FORMS[name](grey[2])
    save(tmp_path / "c" / name, image, **options)
    source = read_folder(tmp_path)
    assert source.train.inputs.dtype == np.uint8
    assert np.array_equal(source.train.inputs, grey[:3, None])
    layout = {"shape": [1, 8, 6], "image_files": True}
    assert np.array_equal(read_inputs(tmp_path / "c" / name, layout).inputs[0, 0], grey[2])


def test_one_bit_rotated_jpeg_and_dim_16_bit_images(tmp_path, grey):
    save(tmp_path / "a" / "bits.png", grey[0] > 100)
    image, options = turned(grey[1])
    save(tmp_path / "b" / "photo.JPG", image, quality=100, **options)
    save(tmp_path / "c" / "dim.png", grey[2].astype(np.uint16))
    bits, photo, dim = read_folder(tmp_path).train.inputs[:, 0]
    assert np.array_equal(bits, (grey[0] > 100) * 255)
    np.testing.assert_allclose(photo, grey[1], atol=2)
    np.testing.assert_allclose(dim * 257, grey[2], rtol=1e-6)


def test_one_colour_image_makes_the_set_colour(tmp_path, grey):
    colour = grey[1:4].transpose(1, 2, 0)
    inputs = read_folder(fill(tmp_path, [grey[0], colour])).train.inputs
    assert np.array_equal(inputs, [[grey[0]] * 3, grey[1:4]])


@pytest.mark.parametrize(("size", "factor"), [(None, 2), (16, 4), (100, 1)])
def test_large_images_are_averaged_down_alike_from_files_and_arrays(tmp_path, loaded, size, factor):
    images = np.random.default_rng(0).integers(0, 256, (4, 48, 64, 3), dtype=np.uint8)
    layout = loaded(fill(tmp_path, images), size=size).layout
    inputs = read_folder(tmp_path, Request(size)).train.inputs[[0, 2, 1, 3]]
    means = torch.nn.functional.avg_pool2d(torch.tensor(images).permute(0, 3, 1, 2).float(), factor)
    np.testing.assert_allclose(inputs, means, atol=1)
    assert np.array_equal(conform(images, layout), inputs)
    assert np.array_equal(conform([Image.fromarray(image) for image in images], layout), inputs)


def test_classes_names_and_strays(tmp_path, grey, loaded):
    fill(tmp_path, grey, ("cafe\u0301 noir", "train", "=1+1/nested"))
    save(tmp_path / "preview.png", grey[0])
    (tmp_path / "empty").mkdir()
    for stray in (".DS_Store", "train/._1.png", "train/Thumbs.db", "train/notes.txt"):
        (tmp_path / stray).write_text("stray")
    data = loaded(tmp_path)
    assert data.classes == ["=1+1", "café noir", "train"]
    assert "'empty/', 'train/notes.txt', 'preview.png')" in data.summary
    for samples in (data.train_set, data.val_set, data.test_set):
        for (image, label), name in zip(samples, samples.names, strict=True):
            number = int(name.split("/")[-1].removesuffix(".png"))
            assert np.array_equal(image[0], grey[number])
            assert label == [1, 2, 0][number % 3]


def test_a_folders_own_splits_are_used(tmp_path, grey, loaded):
    for split, images in (("Train", grey[:6]), ("valid", grey[6:8]), ("test", grey[8:])):
        fill(tmp_path / split, images)
    data = loaded(tmp_path)
    assert data.val_set.names == ["valid/a/0.png", "valid/b/1.png"]
    assert (len(data.train_set), len(data.test_set)) == (6, 4)
    save(tmp_path / "test" / "c" / "0.png", grey[0])
    with pytest.raises(ValueError, match="no training sample: 'c'"):
        loaded(tmp_path)


def test_unlabelled_images_come_in_natural_order(tmp_path, grey):
    fill(tmp_path, grey, ("",))
    (tmp_path / "photo.heic").write_text("")
    with pytest.warns(UserWarning, match=r"photo\.heic"):
        samples = read_inputs(tmp_path, {"shape": [1, 8, 6]})
    assert samples.names == [f"{number}.png" for number in range(12)]
    assert np.array_equal(samples.inputs[:, 0], grey)
    with pytest.raises(ValueError, match=r"0\.png.*\(1, 8, 8\)"):
        read_inputs(tmp_path / "0.png", {"shape": [1, 8, 8]})
    with pytest.raises(ValueError, match="one subfolder for each class"):
        read_folder(tmp_path)


def claiming(png, side):
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda png: png[:60], "corrupt"),
        (lambda png: b"", "corrupt"),
        (lambda png: claiming(png, 9_000), "limit of 80,000,000 pixels"),
        (lambda png: claiming(png, 100_000), "limit of 80,000,000 pixels"),
    ],
)
def test_a_bad_image_is_named(tmp_path, grey, damage, message):
    path = fill(tmp_path, grey) / "b" / "3.png"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"3\.png.*{message}"):
        read_folder(tmp_path)


def test_a_stack_of_frames_is_not_cut_to_its_first(tmp_path, grey):
    second = Image.fromarray(grey[1])
    save(tmp_path / "a" / "stack.tif", grey[0], save_all=True, append_images=[second])
    with pytest.raises(ValueError, match=r"stack\.tif.*several frames"):
        read_folder(tmp_path)


def test_a_looping_link_is_refused(tmp_path, grey):
    (fill(tmp_path, grey) / "a" / "up").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="up: this link"):
        read_folder(tmp_path)


def test_limits_on_features_and_memory(tmp_path, monkeypatch):
    fill(tmp_path, np.zeros((2, 300, 300), np.uint8))
    with pytest.raises(ValueError, match=r"90,000 features.*smaller size"):
        read_folder(tmp_path, Request(300))
    monkeypatch.setattr(limits, "MAX_BYTES", 2000)
    with pytest.raises(ValueError, match="2,048 bytes"):
        read_folder(tmp_path)
