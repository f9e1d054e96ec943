"""Pictures of samples: beside the weights, and where the model went wrong."""

import numpy as np
import torch
from matplotlib.figure import Figure

from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn import Head, ThresholdHead, VoteHead
from qtorch_perceptron.report.run import (
    exact_patterns,
    reads_neurons,
    training_samples,
    worst_mistakes,
)
from qtorch_perceptron.report.style import notice, plain
from qtorch_perceptron.report.tiles import SIGNS, Tile, draw_grid, scaled

MAX_CLASSES = 10
MAX_NEURONS = 3


def plot_weights(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Figure:
    """A training sample of each of the first classes, its bits, and the class's first neurons.

    Light is +1 and dark is -1. Thermometer levels are averaged. Edge bits and padding are left out.
    After a front-end the weights are laid out like its features, and are no image masks.
    A vote head's neurons belong to no class: the first few are shown, and each class's votes.
    The weights of a head of any other kind are left out.
    """
    model, training = module.model, training_samples(module, data)
    classes, rows = (
        part[:MAX_CLASSES] for part in np.unique(training.labels.numpy(), return_index=True)
    )
    inputs = training.inputs[rows]
    stages = {"Sample": [Tile(values) for values in scaled(inputs, training.inputs)]}
    shape: tuple[int, ...] = ()
    if model.binarizer is not None:
        thresholds = model.binarizer.thresholds
        bits = model.binarizer(inputs.to(thresholds.device)).cpu()
        bits = bits[:, : len(thresholds) * inputs.shape[1]].unflatten(1, (len(thresholds), -1))
        stages["Binarised"] = [_sign_tile(pattern) for pattern in bits]
        shape = bits.shape[1:]
    if model.frontend is not None:
        features = exact_patterns(module, inputs)[:, None]
        stages["Features"] = [_sign_tile(pattern) for pattern in features]
        shape = features.shape[1:]
    tiles = {
        (row, column): tile
        for row, stage in enumerate(stages.values())
        for column, tile in enumerate(stage)
    }
    head = model.head
    if reads_neurons(module):
        tiles |= _weight_tiles(head, classes, shape, len(stages))

    titles = [*stages, *["Weights"] * (max(tiles)[0] + 1 - len(stages))]
    if isinstance(head, VoteHead) and reads_neurons(module):
        votes = {(len(titles), i): _sign_tile(head.table[c][None]) for i, c in enumerate(classes)}
        tiles, titles = tiles | votes, [*titles, "Votes"]
    names = [plain(module.classes[label], 13) for label in classes]
    if len(classes) > 3:
        return draw_grid(tiles, titles, names)
    return draw_grid({(column, row): tile for (row, column), tile in tiles.items()}, names, titles)


def plot_mistakes(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Figure:
    """The wrongly classified test samples whose true class got the least probability."""
    mistakes = worst_mistakes(module, data)
    if not mistakes:
        return notice("No test sample was classified wrongly.")
    inputs = data.test_set.inputs[[mistake.row for mistake in mistakes]]
    pictures = scaled(inputs, data.train_set.inputs)
    tiles = {
        divmod(index, 5): Tile(
            picture,
            caption=f"{plain(mistake.name, 24)}\ntrue: {plain(mistake.true, 18)}\n"
            f"predicted: {plain(mistake.predicted, 14)}",
        )
        for index, (mistake, picture) in enumerate(zip(mistakes, pictures, strict=True))
    }
    return draw_grid(tiles, gap=0.7)


def _weight_tiles(
    head: Head, classes: np.ndarray, shape: tuple[int, ...], first_row: int
) -> dict[tuple[int, int], Tile]:
    weights, tiles = head.layer.by_feature(head.layer.weight)[:, : np.prod(shape)], {}
    for column, label in enumerate(classes):
        neurons = (
            [column % len(weights)] if isinstance(head, VoteHead) else _neurons_of(head, label)
        )
        for row, neuron in enumerate(neurons, first_row):
            # A place that a wired neuron does not read stays halfway between the signs.
            levels = weights[neuron].reshape(shape).sign()
            shades = levels.sum(0) / levels.abs().sum(0).clamp_min(1) / 2 + 0.5
            tiles[row, column] = Tile(shades.float().numpy(force=True), SIGNS, f"neuron {neuron}")
    return tiles


def _sign_tile(levels: torch.Tensor) -> Tile:
    return Tile((levels > 0).float().mean(0).numpy(force=True), SIGNS)


def _neurons_of(head: Head, label: int) -> list[int]:
    """A neuron between two classes goes with the one that it reads high for, and so resembles."""
    codes = head.codes[label]
    if isinstance(head, ThresholdHead) and (len(head.codes) == 2 or head.scheme == "one-vs-one"):
        codes = codes * head.sides
    return (codes > 0).nonzero().flatten()[:MAX_NEURONS].tolist()
