import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from sklearn.metrics import average_precision_score, confusion_matrix

from qtorch_perceptron.report import plot_confusion, plot_learning, plot_roc


def test_the_confusion_matrix_has_true_classes_in_rows(runs):
    module, data = runs("pooled")
    truth, predicted = data.test_set.labels, module.predict(data.test_set.inputs)
    chart, written = plot_confusion(module).axes[0], np.zeros((10, 10))
    for text in chart.texts:
        written[text.get_position()[::-1]] = int(text.get_text())
    np.testing.assert_array_equal(written, confusion_matrix(truth, predicted))
    shares = confusion_matrix(truth, predicted, normalize="true")
    np.testing.assert_allclose(chart.images[0].get_array(), shares)


@pytest.mark.parametrize(("name", "drawn"), [("binary", [1]), ("one-vs-all", [0, 1, 3, 4])])
def test_curves_enclose_the_right_areas_and_skip_an_absent_class(runs, name, drawn):
    module, data = runs(name)
    probabilities = module.predict_proba(data.test_set.inputs)
    roc, precision = plot_roc(module).axes
    for label, left, right in zip(drawn, roc.lines[:-1], precision.lines, strict=True):
        truth, scores = data.test_set.labels.numpy() == label, probabilities[:, label]
        wins = mannwhitneyu(scores[truth], scores[~truth]).statistic
        area = np.trapezoid(left.get_ydata(), left.get_xdata())
        assert area == pytest.approx(wins / truth.sum() / (~truth).sum())
        steps = -np.diff(right.get_xdata()) @ right.get_ydata()[:-1]
        assert steps == pytest.approx(average_precision_score(truth, scores))


def test_learning_curves_count_epochs_from_one(runs):
    module, _ = runs("pooled")
    for line, stage in zip(plot_learning(module).axes[1].lines, ["train", "val"], strict=True):
        values = [row[f"{stage}/balanced_accuracy"] for row in module.history]
        assert line.get_xydata().tolist() == [[1, values[0]], [2, values[1]]]


def test_a_figure_shows_itself_in_a_notebook_without_pyplot(runs):
    figure = plot_confusion(runs("paper")[0])
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None


def test_one_measurement_is_given_in_words_and_not_as_a_dot(train, blobs):
    module, _ = train(blobs([0, 1], (3,)), epochs=1)
    figure = plot_learning(module)
    assert not figure.axes
    assert f"{module.history[0]['train/accuracy']:.2f} in training" in figure.texts[0].get_text()
