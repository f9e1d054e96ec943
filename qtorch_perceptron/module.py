"""The Lightning module: it holds a model, and lets a ``Trainer`` drive its fit."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn

from qtorch_perceptron import checkpoint as stored
from qtorch_perceptron.data import Layout, Seen, as_inputs
from qtorch_perceptron.metrics import Array
from qtorch_perceptron.nn import Binarizer, Head, PooledHead, QuantumPerceptronLayer, costs
from qtorch_perceptron.nn.heads import Evaluation
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.optim import CounterRule, Rule
from qtorch_perceptron.readout import Readout, ReadoutOptions, make_readout
from qtorch_perceptron.readout.base import make_rng
from qtorch_perceptron.training import FitState, Reading, Settings
from qtorch_perceptron.training.batches import inputs_of
from qtorch_perceptron.training.survey import Survey
from qtorch_perceptron.training.trainer.driver import Driver, gather, log
from qtorch_perceptron.training.trainer.options import refuse_options
from qtorch_perceptron.training.trainer.predicting import ReadAhead, as_batch
from qtorch_perceptron.training.trainer.remembering import show_checkpoint_to_data
from qtorch_perceptron.training.trainer.stopping import FailOnSigterm

if TYPE_CHECKING:
    from qiskit.primitives import BaseSamplerV2
    from qiskit.transpiler import PassManager

    from qtorch_perceptron.circuits import Synthesis
    from qtorch_perceptron.devices import Cost


class QuantumPerceptronModule(LightningModule):
    """A classifier whose quantum weights learn by a discrete rule, and its front-end by backprop.

    Args:
        binarizer: Turns raw values into bits. Without a front-end one is picked by default.
        frontend: A network between the binarizer, if there is one, and the head.
        head: The neurons and how they decide; ``PooledHead()`` by default. If the binarizer is
            left to choose, neurons that would be too wide for shots are wired to fewer bits.
        rule: Makes the discrete rule, given the head.
        augment: Distorts each training batch before anything else sees it.
        frontend_lr: AdamW's first learning rate. It falls to zero over the run.
        weight_decay: AdamW's weight decay.
        monitor: The weights at which this metric was highest are kept. It is measured on the
            validation data, or else on the training data. ``None`` keeps the last weights.
        stop_at: Stop once ``monitor`` reaches this value.
        readout: How to read out. The arguments down to ``max_circuits`` are its shorthand.
        sampler: A Qiskit SamplerV2 that gives every readout.
        noise: A device's response with no circuits: a fake device's name, a two-qubit error rate,
            or the folder of a run that was calibrated.
        shots: Shots per readout. Alone they are simulated, and with none the readout is exact.
        synthesis: Which circuit a sampler runs: "compact", the default, or "paper".
        pass_manager: Compiles the circuits in place of the built-in compilation.
        mitigate: Calibrate the device and undo its damping.
        pack: Run many circuits side by side on the device's healthy patches, each calibrated.
        max_patches: The most patches to pack.
        patch_gap: The idle qubits to leave between two patches.
        shot_budget: The most shots that may be sent; by default 10,000 on an unknown sampler.
        time_budget: The most seconds of device time that may be spent; by default 300 on IBM.
        journal: A folder that keeps the sampler's jobs for a rerun.
        max_circuits: The most circuits in one job.
        adaptive: Outside of a fit, spend shots in rounds, and only where the class is still open.
        check_range: Refuse inputs that are on another scale than the training data.
        seed: Fixes the first quantum weights and all noise. By default it is drawn from torch.
    """

    def __init__(
        self,
        *,
        binarizer: Binarizer | None = None,
        frontend: nn.Module | None = None,
        head: Head | None = None,
        rule: Callable[[Head], Rule] = CounterRule,
        augment: nn.Module | None = None,
        frontend_lr: float = 3e-3,
        weight_decay: float = 0.05,
        monitor: str | None = "balanced_accuracy",
        stop_at: float | None = None,
        readout: Readout | None = None,
        sampler: "BaseSamplerV2 | None" = None,
        noise: "float | str | BaseSamplerV2 | None" = None,
        shots: int | None = None,
        synthesis: "str | Synthesis | None" = None,
        pass_manager: "PassManager | None" = None,
        mitigate: bool = False,
        pack: bool = False,
        max_patches: int | None = None,
        patch_gap: int | None = None,
        shot_budget: float | None = None,
        time_budget: float | None = None,
        journal: str | None = None,
        max_circuits: int | None = None,
        adaptive: bool = False,
        check_range: bool = True,
        seed: int | None = None,
    ) -> None:
        arguments = locals()
        super().__init__()
        self.automatic_optimization = False
        self.adaptive, self.check_range = adaptive, check_range
        self.augment = augment
        self.settings = Settings(rule, augment, frontend_lr, weight_decay, monitor, stop_at)
        self._asked_for = stored.settings_of(binarizer=binarizer, frontend=frontend, head=head)
        if binarizer is None and frontend is None:
            binarizer = Binarizer()
        self.model = Model(binarizer, frontend, head or PooledHead())
        self.layout, self.seen = Layout(), Seen()
        self.evaluations: dict[str, Evaluation] = {}
        # The same samples with exact readouts, where those above are not.
        self.exact_evaluations: dict[str, Evaluation | None] = {}
        self._given_seed = seed
        self._state = FitState(int(make_rng(None).integers(2**62) if seed is None else seed))
        self._choose_readout({name: arguments[name] for name in ReadoutOptions.__annotations__})
        self._fitting = False
        self._ahead: ReadAhead | None = None
        self._reading: Reading | None = None
        # Spawned DDP processes send back a bare state_dict, so that must be enough to build from.
        self.register_state_dict_post_hook(_note_model)
        self.register_load_state_dict_pre_hook(_build_noted_model)

    @property
    def classes(self) -> list[Any]:
        """The labels, as the training data gave them."""
        return self.model.classes

    @property
    def history(self) -> list[dict[str, float]]:
        """Each review's epoch and metrics."""
        return self._state.history

    @property
    def layer(self) -> QuantumPerceptronLayer:
        """The head's quantum layer."""
        self._require_model()
        return self.model.head.layer

    @property
    def readout(self) -> Readout:
        """The head's readout."""
        return self.layer.readout if self.classes else self._readout

    @property
    def readout_description(self) -> str:
        """How the neurons are read out, in words."""
        described = dict.fromkeys(readout.description for readout in self.model.readouts)
        return "; ".join(described) + ", adaptive" * self.adaptive

    @property
    def summary(self) -> str:
        """What the model is made of and how it is read out, in a sentence."""
        model, layer, neurons = self.model, self.layer, len(self.layer.counters)
        frontend = None if model.frontend is None else type(model.frontend).__name__
        parts = [str(part) for part in (model.binarizer, frontend) if part is not None]
        return (
            f"Model: {', '.join(parts)}, {type(model.head).__name__} with {neurons} "
            f"neuron{'s' * (neurons > 1)} of {layer.num_qubits} qubits. "
            f"Readout: {self.readout_description}."
        )

    def set_readout(self, **options: Unpack[ReadoutOptions]) -> Self:
        """Read all quantum layers out in another way from now on; with no options, exactly."""
        if options.get("readout") is None and options.get("synthesis") is None:
            options["synthesis"] = self.readout.synthesis
        self._choose_readout(options)
        if self.classes:
            self._attach_readout(everywhere=True)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        """The head's readouts for a batch as the data loaders give it."""
        self._require_model()
        return self.model(inputs)

    def predict(self, images: Any, *, adaptive: bool | None = None) -> np.ndarray:
        """Labels, as the training data gave them, for raw samples or their files.

        With ``adaptive``, shots are spent in rounds, and only on classes that can still win.
        """
        adaptive = self.adaptive if adaptive is None else adaptive
        scores = self.model.scores(self._conform(images), adaptive=adaptive)
        return self.labels_of(self.model.head.decide(scores))

    def predict_proba(self, images: Any) -> Array:
        """Calibrated probabilities for raw samples, a column for each of ``classes``."""
        scores = self.model.scores(self._conform(images), adaptive=self.adaptive)
        return self.model.head.probabilities(scores)

    def estimate(self, images: Any) -> "Cost":
        """What ``predict(images)`` would send to the sampler, at the most. Nothing is sent."""
        inputs = self._conform(images)
        return self.model.estimate(inputs, adaptive=self.adaptive)

    def check_inputs(self, inputs: Tensor) -> Tensor:
        """Return a batch, unless it is on another scale than the training data."""
        if self.check_range and self.seen.scale is not None:
            self.seen.scale.check(inputs, self.layout)
        return inputs

    def remaining_passes(self) -> list[costs.Pass]:
        """What the running fit has yet to read out, from ``on_train_start`` on."""
        return self._driver.passes(self.trainer)

    def labels_of(self, indices: np.ndarray) -> np.ndarray:
        mixed = len(set(map(type, self.classes))) > 1
        return np.array(self.classes, dtype=object if mixed else None)[indices]

    def restore(self, checkpoint: dict[str, Any]) -> Self:
        """Take a checkpoint's model, without a Trainer."""
        self._take(stored.record(checkpoint))
        self.load_state_dict(checkpoint["state_dict"])
        return self.eval()

    def configure_callbacks(self) -> list[Callback]:
        trainer = self.trainer
        if trainer.state.fn == "fit":  # the only hook that comes before Lightning's own checks
            refuse_options(trainer, hybrid=self.model.is_hybrid)
        present = any(isinstance(c, FailOnSigterm) for c in trainer.callbacks)  # type: ignore[attr-defined]
        return [] if present else [FailOnSigterm()]

    def setup(self, stage: str) -> None:
        self._fitting, self._reading = stage == "fit", None
        is_metered = self.readout.budget is not None or (self.classes and self.model.is_metered)
        self._ahead = ReadAhead(self.trainer) if stage == "predict" and is_metered else None
        if not self._fitting:
            return
        if not self.training:  # as ``load`` leaves it
            self.train()
        self._driver, state = Driver(self.trainer), self._state
        self._state = FitState(state.seed, state.started, history=state.history)
        if not self.classes:
            self._build(self._driver.survey)
        self._mark_counters()

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        self._driver.remember(self)
        fit = self._driver.make_fit(self.trainer, self.model, self.settings, self._state)
        self.evaluations = fit.evaluations
        return fit.optimizers

    def on_train_start(self) -> None:
        self._driver.start(self.trainer)

    def on_train_epoch_start(self) -> None:
        self._driver.fit.start_epoch(self.current_epoch)

    def training_step(self, batch: Any, batch_index: int) -> None:
        self._driver.step(self, batch, batch_index)

    def validation_step(self, batch: Any, batch_index: int, dataloader_idx: int = 0) -> None:
        if self._fitting:
            self._driver.validate(self.trainer, batch)
        else:
            self.test_step(batch, batch_index)

    def on_validation_epoch_end(self) -> None:
        if self._fitting:
            self._driver.end_validation(self)
        else:
            self._measure("val")

    def on_train_epoch_end(self) -> None:
        self._driver.end_epoch(self)

    def on_fit_end(self) -> None:
        self._driver.fit.finish()
        self._fitting = False
        del self._driver

    def test_step(self, batch: Any, batch_index: int, dataloader_idx: int = 0) -> None:
        self._require_model()
        self._reading = gather(
            self.trainer,
            self.model,
            self._reading,
            batch,
            adaptive=self.adaptive,
            also_exact=not self._is_exact,
            check=self.check_inputs,
        )

    def on_test_epoch_end(self) -> None:
        self._measure("test")

    def on_predict_start(self) -> None:
        self._require_model()
        if self._ahead is not None:
            self._ahead.read(self.trainer, self.model, self.adaptive, self.check_inputs)

    def predict_step(
        self, batch: Any, batch_index: int = 0, dataloader_idx: int = 0
    ) -> tuple[np.ndarray, Array]:
        """Labels and probabilities, both from the same readouts."""
        self._require_model()
        head, key = self.model.head, (dataloader_idx, batch_index)
        scores = None if self._ahead is None else self._ahead.scores(key)
        if scores is None:
            inputs = self.check_inputs(as_batch(self.model, inputs_of(batch)))
            scores = self.model.scores(inputs, adaptive=self.adaptive)
        return self.labels_of(head.decide(scores)), head.probabilities(scores)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[stored.KEY] = self._record() | {"training": dict(vars(self._state))}
        if self._fitting and self.trainer.interrupted:
            self._driver.bookmark.return_to(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        record = stored.record(checkpoint)
        if self._fitting:
            self._driver.resume(self.trainer, checkpoint, FitState(**record["training"]))
        self._take(record)
        show_checkpoint_to_data(self)

    def _build(self, seen: Survey) -> None:
        if qubits := self.model.plan(seen.inputs, int(seen.counts.sum())):
            self._readout.prepare(qubits)
        self.model.fit_to(seen.inputs, seen.classes, seen.counts, self._state.seed)
        layout = getattr(self.trainer.datamodule, "layout", None)  # type: ignore[attr-defined]
        self.layout = layout or Layout(shape=list(self.model.shape))
        self._attach_readout()

    def _measure(self, stage: str) -> None:
        reading, self._reading = self._reading, None
        if reading is None:
            raise ValueError(f"the {stage} loader yielded no batch")
        evaluation, self.exact_evaluations[stage] = reading.evaluations()
        self.evaluations[stage] = evaluation
        log(self, {f"{stage}/{name}": value for name, value in evaluation.metrics().items()})

    def _record(self) -> dict[str, Any]:
        return stored.describe_model(self.model, self.layout, self.seen)

    def _take(self, record: dict[str, Any]) -> None:
        stored.refuse_other_settings(record, self._asked_for)
        if self.classes and self.classes != record["classes"]:
            raise ValueError(f"the checkpoint has classes {record['classes']}, not {self.classes}")
        model = stored.rebuild_model(record, self.model.frontend)
        self.model = model.train(self.training).to(self.device, self.dtype)  # type: ignore[arg-type]
        self.layout, self.seen = record["layout"], Seen.from_plain(record.get("seen", {}))
        self._state = FitState(**record.get("training", {"seed": self._state.seed}))
        self._state.started, self._state.history = True, list(self._state.history)
        if self._given_seed is not None:
            self._state.seed = int(self._given_seed)
        self._mark_counters()
        self._attach_readout()

    def _mark_counters(self) -> None:
        # DDP wants one parameter that needs a gradient, and a gradient for each that does.
        for counters in self.model.head.counters:
            counters.requires_grad_(not self.model.is_hybrid)

    @property
    def _is_exact(self) -> bool:
        return all(readout.is_exact for readout in self.model.readouts)

    def _choose_readout(self, options: Any) -> None:
        """Only the readout is kept: it has one budget, and hides credentials from files."""
        self._readout = make_readout(**options)

    def _attach_readout(self, everywhere: bool = False) -> None:
        # With nothing asked for, a quantum front-end keeps the readout that it came with.
        asked = everywhere or not self._readout.is_exact
        (self.model if asked else self.layer).set_readout(readout=self._readout)

    def _conform(self, images: Any) -> Tensor:
        self._require_model()
        return self.check_inputs(as_inputs(images, self.layout, self.classes))

    def _require_model(self) -> None:
        if not self.classes:
            raise RuntimeError("the model is not trained: fit it, or load a checkpoint")


def load(
    path: str | PathLike[str],
    *,
    frontend: nn.Module | None = None,
    check_range: bool = True,
    **options: Unpack[ReadoutOptions],
) -> QuantumPerceptronModule:
    """A trained model, on the CPU, read out as ``options`` say: exactly by default.

    Args:
        path: A checkpoint. Nothing in it is run.
        frontend: A front-end to take the saved weights, where one cannot be rebuilt.
        check_range: Refuse inputs that are on another scale than the training data.
        **options: ``sampler``, ``shots`` and the layer's other readout options.
    """
    with torch.random.fork_rng(devices=[]):  # the checkpoint's seed replaces the one drawn here
        module = QuantumPerceptronModule(frontend=frontend, check_range=check_range)
    return module.restore(stored.read(path)).set_readout(**options)


def _note_model(module: Any, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    if module.classes:
        metadata[stored.KEY] = module._record()


def _build_noted_model(module: Any, state: Any, prefix: str, metadata: Any, *_: Any) -> None:
    if not module.classes and stored.KEY in metadata:
        module._take(stored.record(metadata))
    elif stored.KEY in metadata:  # the weights bring what they were fitted on
        module.seen = Seen.from_plain(metadata[stored.KEY].get("seen", {}))
