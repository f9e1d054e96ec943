"""The half of the Lightning module that holds a model: predictions and checkpoints."""

from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from qtorch_perceptron import checkpoint as stored
from qtorch_perceptron.data import conform
from qtorch_perceptron.metrics import Array
from qtorch_perceptron.nn import Binarizer, Head, PooledHead, QuantumPerceptronLayer
from qtorch_perceptron.nn.adaptive import decide_adaptively
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.readout import Readout, ReadoutOptions, make_readout

if TYPE_CHECKING:
    from qtorch_perceptron.devices import Cost


class Predictor(LightningModule):
    """A model that takes its sizes and classes from training data or from a checkpoint."""

    def __init__(
        self,
        binarizer: Binarizer | None,
        frontend: nn.Module | None,
        head: Head | None,
        options: ReadoutOptions,
    ) -> None:
        super().__init__()
        self._options = options
        self._trial_readout()
        self._asked_for = {
            name: stored.describe(part)
            for name, part in {"binarizer": binarizer, "head": head}.items()
            if part is not None
        }
        if binarizer is None and frontend is None:
            binarizer = Binarizer()
        self.model = Model(binarizer, frontend, head or PooledHead())
        self.classes: list[Any] = []
        self.layout: dict[str, Any] = {}
        # Whether the weights hold anything that a new fit should go on from.
        self._started = False
        # Spawned DDP processes send back a bare state_dict, so that must be enough to build from.
        self.register_state_dict_post_hook(_note_model)
        self.register_load_state_dict_pre_hook(_build_noted_model)

    @property
    def layer(self) -> QuantumPerceptronLayer:
        """The head's quantum layer."""
        self._require_model()
        return self.model.head.layer

    @property
    def readout_description(self) -> str:
        return "; ".join(dict.fromkeys(readout.description for readout in self.model.readouts))

    @property
    def summary(self) -> str:
        """What the model is made of and how it is read out, in a sentence."""
        model, layer = self.model, self.layer
        frontend = None if model.frontend is None else type(model.frontend).__name__
        parts = [str(part) for part in (model.binarizer, frontend) if part is not None]
        return (
            f"Model: {', '.join(parts)}, {type(model.head).__name__} with {layer.out_features} "
            f"neuron{'s' * (layer.out_features > 1)} of {layer.num_qubits} qubits. "
            f"Readout: {self.readout_description}."
        )

    def set_readout(self, **options: Unpack[ReadoutOptions]) -> Self:
        """Read all quantum layers out in another way from now on; with no options, exactly."""
        if self.classes:
            self.model.set_readout(**options)
        self._options = options
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        """The head's readouts for a batch as the data loaders give it."""
        self._require_model()
        return self.model(inputs)

    def predict(self, images: Any, *, adaptive: bool = False) -> np.ndarray:
        """Labels, as the training data gave them, for raw samples.

        With ``adaptive``, shots are spent in rounds, and only on classes that can still win.
        """
        head, inputs = self.model.head, self._conform(images)
        if adaptive:
            return self.labels_of(decide_adaptively(head, self.model.patterns(inputs)))
        return self.labels_of(head.decide(self.model.scores(inputs)))

    def predict_proba(self, images: Any) -> Array:
        """Calibrated probabilities for raw samples, a column for each of ``classes``."""
        return self.model.head.probabilities(self.model.scores(self._conform(images)))

    def predict_step(self, batch: Any, batch_index: int = 0) -> tuple[np.ndarray, Array]:
        """Labels and probabilities, both from the same readouts."""
        self._require_model()
        head, inputs = self.model.head, batch if isinstance(batch, Tensor) else batch[0]
        scores = self.model.scores(inputs)
        return self.labels_of(head.decide(scores)), head.probabilities(scores)

    def estimate(self, images: Any) -> "Cost":
        """What ``predict(images)`` would send to the sampler. Nothing is sent."""
        inputs = self._conform(images)
        if len(self.model.quantum_layers) > 1:
            raise ValueError("the head's circuits depend on what the quantum front-end measures")
        return self.layer.estimate(self.model.patterns(inputs))

    def labels_of(self, indices: np.ndarray) -> np.ndarray:
        mixed = len(set(map(type, self.classes))) > 1
        return np.array(self.classes, dtype=object if mixed else None)[indices]

    def restore(self, checkpoint: dict[str, Any]) -> Self:
        """Take a checkpoint's model, without a Trainer."""
        self.on_load_checkpoint(checkpoint)
        self.load_state_dict(checkpoint["state_dict"])
        return self.eval()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[stored.KEY] = self._record()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._rebuild(stored.record(checkpoint))

    def _record(self) -> dict[str, Any]:
        parts = {name: getattr(self.model, name) for name in ("binarizer", "frontend", "head")}
        return {
            "format_version": stored.FORMAT_VERSION,
            "classes": self.classes,
            "layout": self.layout,
            "features": self.layer.in_features,
            **{k: None if part is None else stored.describe(part) for k, part in parts.items()},
        }

    def _rebuild(self, record: dict[str, Any]) -> None:
        self._refuse_other_settings(record)
        if self.classes and self.classes != record["classes"]:
            raise ValueError(f"the checkpoint has classes {record['classes']}, not {self.classes}")
        frontend = self.model.frontend
        if frontend is None and record["frontend"]:
            frontend = stored.rebuild(record["frontend"])
        binarizer = record["binarizer"] and stored.rebuild(record["binarizer"])
        model = Model(binarizer, frontend, stored.rebuild(record["head"]))
        model.build(tuple(record["layout"]["shape"]), record["features"], len(record["classes"]))
        if frontend is not None and self.model.frontend is None:
            _try_out(model)
        self.model = model.train(self.training).to(self.device, self.dtype)  # type: ignore[arg-type]
        self.classes, self.layout = record["classes"], record["layout"]
        self._started = True
        self._attach_readout()

    def _trial_readout(self) -> Readout:
        """A readout to throw away, so that what it refuses is refused before any work is done."""
        return make_readout(**self._options | ReadoutOptions(seed=0))

    def _attach_readout(self) -> None:
        # With nothing asked for, a quantum front-end keeps the readout that it came with.
        asked = self._options.get("sampler") is not None or self._options.get("shots")
        (self.model if asked else self.layer).set_readout(**self._options)

    def _refuse_other_settings(self, record: dict[str, Any]) -> None:
        for part, asked in self._asked_for.items():
            saved = record[part]
            if saved is None or saved["class"] != asked["class"]:
                raise ValueError(f"the checkpoint's {part} is not a {asked['class'][1]}")
            for name, value in asked.get("arguments", {}).items():
                if value is not None and saved["arguments"].get(name, value) != value:
                    raise ValueError(
                        f"the checkpoint's {part} has {name}={saved['arguments'][name]!r}, "
                        f"not {value!r}: drop the setting, or train a new model"
                    )

    def _conform(self, images: Any) -> Tensor:
        self._require_model()
        return conform(images, self.layout)

    def _require_model(self) -> None:
        if not self.classes:
            raise RuntimeError("the model is not trained: fit it, or load a checkpoint")


def _note_model(module: Predictor, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    if module.classes:
        metadata[stored.KEY] = module._record()


def _build_noted_model(module: Predictor, state: Any, prefix: str, metadata: Any, *_: Any) -> None:
    if not module.classes and stored.KEY in metadata:
        module._rebuild(stored.record(metadata))


def _try_out(model: Model) -> None:
    try:
        model.patterns(torch.zeros(1, *model.shape))
    except AttributeError as error:
        raise ValueError(
            f"the front-end holds more than a checkpoint can ({error}): pass frontend="
        ) from error
