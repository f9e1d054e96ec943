import numpy as np
import pytest
import torch

from qtorch_perceptron.nn import Augment, Binarizer


def fitted(inputs, **options):
    binarizer = Binarizer(**options)
    binarizer.fit(inputs)
    return binarizer


def test_the_papers_threshold_counts_ten_as_ink():
    values = torch.tensor([[9, 10, 11]], dtype=torch.uint8)
    assert fitted(values, threshold=10)(values).tolist() == [[0, 1, 1]]


def test_each_colour_channel_gets_its_own_thermometer():
    ramp = torch.linspace(0, 1, 1000).view(10, 1, 10, 10)
    images = torch.cat([ramp, 255 * ramp, ramp - 7], dim=1)
    bits = fitted(images, levels=3)(images).unflatten(1, (3, 3))
    expected = torch.tensor([[0.75] * 3, [0.5] * 3, [0.25] * 3])
    torch.testing.assert_close(bits.mean((0, 3, 4)), expected, atol=0.01, rtol=0)


def test_columns_are_cut_at_quantiles_whatever_their_scale():
    table = torch.stack([torch.randn(999).exp() * 1e6, torch.rand(999) * 1e-6], dim=1)
    shares = fitted(table, levels=3)(table).mean(0).view(3, 2)
    torch.testing.assert_close(
        shares, torch.tensor([[0.75], [0.5], [0.25]]).expand(3, 2), atol=0.01, rtol=0
    )


def test_sparse_and_constant_columns_are_not_lost():
    table = torch.zeros(100, 2)
    table[:3, 0] = 5
    assert fitted(table, levels=1)(table).sum(0).tolist() == [3, 0]


def test_large_images_are_reduced_by_default():
    images = torch.rand(4, 3, 60, 120)
    bits = fitted(images)(images)
    assert bits[0].numel() <= 3072
    assert bits.shape[3] == 2 * bits.shape[2]


def test_contradictions_are_refused():
    with pytest.raises(ValueError, match="threshold=3"):
        Binarizer(threshold=3, levels=2)
    with pytest.raises(ValueError, match="table"):
        fitted(torch.rand(5, 4), size=2)


def test_augment_shifts_by_fractions_of_a_pixel():
    images = torch.zeros(320, 1, 9, 9)
    images[:, :, 4, 4] = 1
    moved = Augment(degrees=0, zoom=0, shear=0, shift=0.05)(images)
    shifts = (moved.sum((1, 2)) * torch.arange(-4, 5)).sum(1)
    assert 0.2 < shifts.abs().max() <= 0.45
    assert len(shifts.unique()) > 10


def test_edge_bits_mark_steps_in_brightness_by_their_direction():
    image = torch.tensor([[[[0.0, 1, 9], [0, 1, 0]]]])
    binarizer = fitted(image, threshold=5, edges=2)
    assert binarizer.edge_steps.flatten().tolist() == [0.5, 4.5]
    grey = image[0, 0].numpy()
    right, down = np.diff(grey, append=grey[:, -1:]), np.diff(grey, axis=0, append=grey[-1:])
    edges = [slope >= step for step in (0.5, 4.5) for slope in (right, down, -right, -down)]
    np.testing.assert_array_equal(binarizer(image)[0], [grey >= 5, *edges])


def test_edge_bits_do_not_depend_on_the_scale_and_take_colours_together():
    images = torch.randint(256, (20, 3, 6, 7)).float()
    bits = fitted(images, levels=1, edges=2)(images)
    assert bits.shape == (20, 3 + 8, 6, 7)
    assert torch.equal(fitted(images / 256, levels=1, edges=2)(images / 256), bits)


def test_flat_images_have_no_edges_and_a_table_is_refused():
    images = torch.arange(4.0).view(4, 1, 1, 1).expand(4, 1, 3, 3)
    assert not fitted(images, levels=1, edges=1)(images)[:, 1:].any()
    with pytest.raises(ValueError, match="edges=1 needs images"):
        fitted(torch.rand(5, 4), edges=1)


def test_a_blank_border_costs_no_detail():
    images = torch.rand(4, 1, 20, 20)
    bordered = torch.nn.functional.pad(images, [10] * 4)
    assert fitted(images, max_pixels=100).size == [10, 10]
    assert fitted(bordered, max_pixels=100).size == [20, 20]
    assert fitted(bordered, max_pixels=400).size is None
