import numpy as np
import pytest

from qtorch_perceptron.report import plot_readouts


def bars(chart):
    return {patch.get_label(): patch.get_data() for patch in chart.patches}


def threshold(chart):
    return chart.lines[0].get_xdata()[0]


def share_below(histogram, cut):
    return histogram.values[(histogram.edges[:-1] + histogram.edges[1:]) / 2 < cut].sum()


def test_one_neurons_histograms_and_shot_noise_follow_the_closed_form(runs):
    module, data = runs("paper")
    signs = np.where(data.test_set.inputs.flatten(1) >= 10, 1, -1)
    readouts = (signs @ module.layer.weight[0].numpy() / 64) ** 2
    samples, repeats = plot_readouts(module).axes
    assert threshold(samples) == threshold(repeats) == pytest.approx(0.3)
    for label, name in enumerate(["class 0", "class 3"]):
        own = readouts[data.test_set.labels.numpy() == label]
        assert bars(samples)[name].values.sum() == pytest.approx(1)
        assert share_below(bars(samples)[name], 0.3) == pytest.approx(np.mean(own < 0.3))
        shares, edges, _ = bars(repeats)[name]
        centres, median = (edges[:-1] + edges[1:]) / 2, np.median(own)
        assert shares @ centres == pytest.approx(median, rel=1e-3)
        variance = shares @ (centres - median) ** 2
        assert variance == pytest.approx(median * (1 - median) / 1024, rel=1e-2)


def test_pooled_leads_left_of_the_threshold_are_the_mistakes(runs):
    module, data = runs("pooled")
    chart = plot_readouts(module).axes[1]
    wrong = module.predict(data.test_set.inputs) != data.test_set.labels.numpy()
    assert wrong.any()
    assert share_below(bars(chart)["test samples"], threshold(chart)) == pytest.approx(wrong.mean())


def test_a_fitted_threshold_on_two_scores_splits_the_decisions(runs):
    module, data = runs("binary")
    chart = plot_readouts(module).axes[1]
    negative = module.predict(data.test_set.inputs) != module.labels_of(np.array(1))
    for label, name in enumerate(module.classes):
        expected = negative[data.test_set.labels.numpy() == label].mean()
        assert share_below(bars(chart)[f"class {name}"], threshold(chart)) == pytest.approx(
            expected
        )


def test_each_pair_of_classes_has_its_own_panel(runs):
    module, _ = runs("one-vs-one")
    charts = plot_readouts(module).axes
    assert [sorted(name[-1] for name in bars(chart)) for chart in charts] == [
        ["a", "b"],
        ["a", "c"],
        ["b", "c"],
    ]
    assert list(map(threshold, charts)) == module.model.head.thresholds.tolist()


def test_no_axis_offers_a_share_above_one(runs):
    charts = plot_readouts(runs("wide")[0]).axes + plot_readouts(runs("one-vs-one")[0]).axes
    assert max(max(bar.values) for chart in charts for bar in bars(chart).values()) > 0.7
    assert max(max(chart.get_yticks()) for chart in charts) <= 1
