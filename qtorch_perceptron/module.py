"""Training under a Lightning ``Trainer``."""

from collections.abc import Callable
from os import PathLike
from typing import Any, Literal, Unpack

import numpy as np
import torch
from qiskit.primitives import BaseSamplerV2
from torch import Tensor, nn

from qtorch_perceptron import checkpoint as stored
from qtorch_perceptron.loaders import ClassIndices, gather, survey_training_data
from qtorch_perceptron.nn import Binarizer, Head
from qtorch_perceptron.nn.head import Evaluation
from qtorch_perceptron.nn.model import evaluating
from qtorch_perceptron.optim import CounterRule, Rule
from qtorch_perceptron.optim.best import BestWeights, snapshot
from qtorch_perceptron.optim.rule import anneal
from qtorch_perceptron.predictor import Predictor
from qtorch_perceptron.readout import ReadoutOptions
from qtorch_perceptron.readout.base import make_rng


class QuantumPerceptronModule(Predictor):
    """A classifier whose quantum weights learn by a discrete rule, and its front-end by backprop.

    Args:
        binarizer: Turns raw values into bits. Without a front-end one is picked by default.
        frontend: A network between the binarizer, if there is one, and the head.
        head: The neurons and how they decide; ``PooledHead()`` by default.
        rule: Makes the discrete rule, given the head.
        augment: Distorts each training batch before anything else sees it.
        frontend_lr: AdamW's first learning rate. It falls to zero over the run.
        weight_decay: AdamW's weight decay.
        monitor: The weights at which this metric was highest are kept. It is measured on the
            validation data, or else on the training data. ``None`` keeps the last weights.
        stop_at: Stop once ``monitor`` reaches this value.
        sampler: A Qiskit SamplerV2 that gives every readout.
        shots: Shots per readout. Without a sampler they are simulated, and ``None`` is exact.
        synthesis: Which circuit a sampler runs.
        mitigate: Calibrate the sampler's device and undo its damping.
        shot_budget: The most shots that may be sent to the sampler.
        journal: A folder that keeps the sampler's jobs for a rerun.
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
        sampler: BaseSamplerV2 | None = None,
        shots: int | None = None,
        synthesis: Literal["compact", "paper"] = "compact",
        mitigate: bool = False,
        shot_budget: int | None = None,
        journal: str | None = None,
        seed: int | None = None,
    ) -> None:
        self.seed = int(make_rng(None).integers(2**62) if seed is None else seed)
        options = ReadoutOptions(
            sampler=sampler,
            shots=shots,
            synthesis=synthesis,
            mitigate=mitigate,
            shot_budget=shot_budget,
            journal=journal,
            seed=seed,
        )
        super().__init__(binarizer, frontend, head, options)
        self.automatic_optimization = False
        self.augment = augment
        self._make_rule = rule
        self.adamw_settings: dict[str, Any] = {"lr": frontend_lr, "weight_decay": weight_decay}
        self._best = BestWeights(monitor, stop_at)
        # The state that training had reached when the best one took its place.
        self._latest: dict[str, Tensor] | None = None
        self._reviewed_at = -1
        self._seen: list[tuple[Tensor, Tensor]] = []
        self.history: list[dict[str, float]] = []
        self.evaluations: dict[str, Evaluation] = {}

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return
        if not self.training:  # as ``load`` leaves it
            self.train()
        self._survey = survey = survey_training_data(self.trainer)
        if not self.classes:
            if self.model.frontend is None and self.model.binarizer is not None:
                self._trial_readout().prepare(self.model.binarizer.plan(survey.inputs))
            self.model.fit_to(survey.inputs, survey.classes, survey.counts, self.seed)
            self.classes, self.layout = survey.classes, survey.layout
            self._attach_readout()
        self._best = BestWeights(self._best.monitor, self._best.stop_at)
        self._latest = None

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        self._rule = rule = self._make_rule(self.model.head)
        if rule.sequential and (self.trainer.world_size > 1 or self.model.is_hybrid):
            raise ValueError(
                f"{type(rule).__name__} is sequential: each sample needs the weights that the one "
                "before left, so it runs in one process, with no trainable front-end. "
                "Use CounterRule"
            )
        if str(self.trainer.precision).endswith("16-true"):
            raise ValueError(f"{self.trainer.precision} rounds small votes away: use bf16-mixed")
        if not self.model.is_hybrid:
            if getattr(self.trainer.precision_plugin, "scaler", None):
                raise ValueError("16-mixed scales a loss, and there is none: use bf16-mixed or 32")
            return [rule]
        counters = {layer.counters for layer in self.model.quantum_layers}
        trainable = [
            p for p in self.parameters() if p.requires_grad and p is not self.layer.counters
        ]
        if quantum := [p for p in trainable if p in counters]:
            rule.add_param_group({"params": quantum})
        if classical := [p for p in trainable if p not in counters]:
            return [torch.optim.AdamW(classical, **self.adamw_settings), rule]
        return [rule]

    def configure_model(self) -> None:
        # DDP wants one parameter that needs a gradient, and a gradient for each that does.
        if self.classes:
            self.layer.counters.requires_grad_(not self.model.is_hybrid)

    def on_train_start(self) -> None:
        self._reviewed_at = -1
        self._total_steps = max(1, self.trainer.estimated_stepping_batches)
        self._train_indices = ClassIndices(self.classes, self.trainer.train_dataloader)
        self._sample_labels = self._train_indices(self._survey.labels.to(self.device))
        self._sample_patterns: Tensor | None = None
        if self._latest is not None:
            self.model.load_state_dict(self._latest)
            self._latest = None
        if not self._started and not self.model.is_hybrid:
            self._rule.reseed(self.seed)
            self._rule.start(self._training_patterns(), self._sample_labels)
        self._started = True
        self._share_state()
        self.trainer.should_stop |= self._best.should_stop

    def on_train_epoch_start(self) -> None:
        # All noise follows from the epoch's number, so that a resumed run repeats it.
        seeds = np.random.SeedSequence([self.seed, self.current_epoch, self.global_rank])
        # Seeding every kind of device takes as long as two small steps.
        seed_torch = torch.default_generator if self.device.type == "cpu" else torch
        seed_torch.manual_seed(int(seeds.generate_state(1)[0]))
        self._rule.reseed(seeds.spawn(1)[0])
        for readout in self.model.readouts:
            readout.reseed(seeds.spawn(1)[0])
        self._weights_before = self.layer.weight

    def training_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        inputs, labels = batch
        trainer, rule = self.trainer, self._rule
        if self.augment is not None:
            inputs = self.augment(inputs)
        # The few samples that may end an epoch would spoil the batch norms' statistics.
        few = len(labels) <= max(1, (trainer.train_dataloader.batch_size or 0) // 4)  # type: ignore[union-attr]
        with evaluating(self.model.frontend if few else None):
            loss = rule.observe(self.model.encode(inputs), self._train_indices(labels))
        if loss is not None:
            self.manual_backward(loss)
        if trainer.world_size > 1:
            counters = self.layer.counters
            counters.grad = trainer.strategy.reduce(counters.grad, reduce_op="sum")
        progress = trainer.global_step / self._total_steps
        # Only the first optimiser steps through Lightning, which counts each such step.
        first, *others = trainer.optimizers
        for optimizer in trainer.optimizers:
            anneal(optimizer, progress)
        trainer.strategy._lightning_optimizers[0].step()
        if others:
            rule.step()
            first.zero_grad()

    def on_validation_start(self) -> None:
        self._begin_evaluation(self.trainer.val_dataloaders)
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self._train_metrics = self._review_training()

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        if not self.trainer.sanity_checking:
            self.test_step(batch, batch_index)

    def on_validation_epoch_end(self) -> None:
        if not self._seen:
            return
        readouts, labels = self._collect()
        if self.trainer.state.fn != "fit":
            self._log(self._measure("val", readouts, labels))
            return
        self.model.head.calibrate(readouts, labels)
        self._conclude("val", self._train_metrics | self._measure("val", readouts, labels))

    def on_train_epoch_end(self) -> None:
        trainer = self.trainer
        validates = trainer.enable_validation and np.any(trainer.num_val_batches)
        due = (self.current_epoch + 1) % (trainer.check_val_every_n_epoch or 1) == 0
        if not validates and (due or trainer.global_step >= self._total_steps):
            self._conclude("train", self._review_training())

    def on_train_end(self) -> None:
        if self._best.state is None and self._reviewed_at != self.global_step:
            self._review_training()

    def on_fit_end(self) -> None:
        if self._best.state is not None and self._latest is None:
            self._latest = snapshot(self.model)
            self.model.load_state_dict(self._best.state)

    def on_test_start(self) -> None:
        self._begin_evaluation(self.trainer.test_dataloaders)

    def test_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        labels = self._indices(batch[1])
        self._seen.append((self.model.read(batch[0]), labels))

    def on_test_epoch_end(self) -> None:
        self._log(self._measure("test", *self._collect()))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[stored.KEY]["training"] = {
            "seed": self.seed,
            "monitor": self._best.monitor,
            "best_value": self._best.value,
            "best_state": self._best.state,
            "latest_state": self._latest,
            "history": self.history,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        training = checkpoint[stored.KEY]["training"]
        self.seed, self.history = training["seed"], list(training["history"])
        self._latest = training["latest_state"]
        if training["monitor"] == self._best.monitor:
            self._best.value, self._best.state = training["best_value"], training["best_state"]
        self.configure_model()

    def _training_patterns(self) -> Tensor:
        if self._sample_patterns is None or self.model.is_hybrid:
            self._sample_patterns = self.model.patterns(self._survey.inputs)
        return self._sample_patterns

    def _share_state(self) -> None:
        """Give every process the first one's state: batch norms and shot noise differ."""
        if self.trainer.world_size > 1:
            self.model.load_state_dict(self.trainer.strategy.broadcast(self.model.state_dict()))

    @torch.no_grad()
    def _review_training(self) -> dict[str, float]:
        """Fit the thresholds and probabilities to the training sample, and measure it."""
        head, labels = self.model.head, self._sample_labels
        self._share_state()
        readouts = head.layer(self._training_patterns()) if self.trainer.is_global_zero else None
        readouts = self.trainer.strategy.broadcast(readouts).to(self.device)  # type: ignore[union-attr]
        head.fit_thresholds(readouts, labels)
        head.calibrate(readouts, labels)
        self._reviewed_at = self.global_step
        return self._measure("train", readouts, labels)

    def _begin_evaluation(self, loader: Any) -> None:
        self._require_model()
        self._loader, self._indices, self._seen = loader, ClassIndices(self.classes, loader), []

    def _collect(self) -> tuple[Tensor, Tensor]:
        seen, self._seen = self._seen, []
        loader, self._loader = self._loader, None
        readouts, labels = (
            gather(self.trainer, loader, torch.cat(part)) for part in zip(*seen, strict=True)
        )
        return readouts, labels

    def _measure(self, stage: str, readouts: Tensor, labels: Tensor) -> dict[str, float]:
        self.evaluations[stage] = evaluation = self.model.head.evaluate(readouts, labels)
        values = evaluation.metrics(roc_auc=stage != "train" or self._best.monitor == "roc_auc")
        return {f"{stage}/{name}": value for name, value in values.items()}

    def _conclude(self, stage: str, values: dict[str, float]) -> None:
        self._best.consider(self.model, values, prefix=f"{stage}/")
        self.trainer.should_stop |= self._best.should_stop
        flipped = self.layer.weight.ne_(self._weights_before)
        values["train/flip_ratio"] = flipped.mean().item()
        self.history.append({"epoch": self.current_epoch, **values})
        # ``self.log`` would cost more than a small model's whole epoch.
        trainer, shown = self.trainer, f"{stage}/{self._best.monitor or 'accuracy'}"
        trainer.callback_metrics.update({name: torch.tensor(v) for name, v in values.items()})
        trainer.progress_bar_metrics[shown] = values[shown]
        for logger in self.loggers:
            logger.log_metrics(self.history[-1], step=self.global_step)
            logger.save()

    def _log(self, values: dict[str, float]) -> None:
        self.log_dict(values, sync_dist=self.trainer.world_size > 1)


def load(
    path: str | PathLike[str],
    *,
    frontend: nn.Module | None = None,
    **options: Unpack[ReadoutOptions],
) -> QuantumPerceptronModule:
    """A trained model, on the CPU, read out as ``options`` say: exactly by default.

    Args:
        path: A checkpoint. Nothing in it is run.
        frontend: A front-end to take the saved weights, where one cannot be rebuilt.
        **options: ``sampler``, ``shots`` and the layer's other readout options.
    """
    module = QuantumPerceptronModule(frontend=frontend, seed=0)
    return module.restore(stored.read(path)).set_readout(**options)
