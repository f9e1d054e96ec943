import numpy as np
import pytest

from qtorch_perceptron.report import plot_mistakes, plot_weights


def pictures(figure):
    return [image.get_array().filled(np.nan) for image in figure.axes[0].images]


def first_of(data, label):
    return data.train_set.inputs[data.train_set.labels == label][0]


def test_the_papers_figure_shows_sample_bits_and_mask(runs):
    module, data = runs("paper")
    figure = plot_weights(module, data)
    zero, three, zero_bits, three_bits, mask = pictures(figure)
    for label, (sample, bits) in enumerate([(zero, zero_bits), (three, three_bits)]):
        image = first_of(data, label)[0].numpy()
        np.testing.assert_allclose(sample, image / 16)
        np.testing.assert_array_equal(bits, image >= 10)
    np.testing.assert_array_equal(2 * mask.ravel() - 1, module.layer.weight[0])
    # The paper's neuron reads high for the negative class, so it is in the zero's row.
    images = figure.axes[0].images
    assert images[-1].get_extent()[2:] == images[0].get_extent()[2:]


def test_colour_masks_average_the_levels_and_leave_out_the_padding(runs):
    module, data = runs("colour")
    weight, mask = module.layer.weight[1], pictures(plot_weights(module, data))[-1]
    assert mask.shape == (4, 6, 3)
    for row, column, channel in np.ndindex(mask.shape):
        signs = [weight[level * 72 + channel * 24 + row * 6 + column] for level in range(2)]
        assert mask[row, column, channel] == signs.count(1) / 2


def test_a_hybrids_weights_are_laid_out_like_its_features(runs):
    module, data = runs("hybrid")
    tiles = pictures(plot_weights(module, data))
    features = module.model.patterns(first_of(data, 4)[None])[0]
    np.testing.assert_array_equal(tiles[14].ravel(), features)
    np.testing.assert_array_equal(tiles[24].ravel(), module.layer.weight[4, :12] > 0)


def test_a_tables_columns_are_scaled_one_by_one_and_folded(runs):
    module, data = runs("one-vs-all")
    rows = data.train_set.inputs.double().numpy()
    expected = (first_of(data, 0).numpy() - rows.min(0)) / np.ptp(rows, axis=0)
    tile = pictures(plot_weights(module, data))[0]
    np.testing.assert_allclose(tile, np.append(expected, [np.nan] * 2).reshape(3, 3))


def test_the_worst_mistakes_come_first(runs):
    module, data = runs("pooled")
    images, labels = data.test_set.inputs, data.test_set.labels.numpy()
    probabilities, predictions = module.predict_proba(images), module.predict(images)
    wrong = [row for row in range(len(labels)) if predictions[row] != labels[row]]
    worst = sorted(wrong, key=lambda row: probabilities[row, labels[row]])[:10]
    figure = plot_mistakes(module, data)
    np.testing.assert_allclose(pictures(figure), images[worst, 0] / 16)
    assert [text.get_text() for text in figure.axes[0].texts] == [
        f"{data.test_set.names[row]}\ntrue: {labels[row]}\npredicted: {predictions[row]}"
        for row in worst
    ]


def test_no_mistakes_are_said_in_words(runs):
    assert "No test sample" in plot_mistakes(*runs("wide")).texts[0].get_text()


def test_other_data_than_was_tested_is_refused(runs):
    with pytest.raises(ValueError, match="last tested on other data"):
        plot_mistakes(runs("pooled")[0], runs("paper")[1])
