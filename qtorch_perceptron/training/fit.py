"""The fit: start, then steps and reviews, then finish."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from qtorch_perceptron.checks import require_choice
from qtorch_perceptron.metrics import METRICS
from qtorch_perceptron.nn.augment import Augment
from qtorch_perceptron.nn.costs import Pass, approve
from qtorch_perceptron.nn.frontends import Backbone
from qtorch_perceptron.nn.heads import Evaluation, Head
from qtorch_perceptron.nn.model import Model, evaluating
from qtorch_perceptron.optim import CounterRule, Rule
from qtorch_perceptron.processes import Processes
from qtorch_perceptron.training.batches import class_indices
from qtorch_perceptron.training.plan import Plan, anneal
from qtorch_perceptron.training.reading import Reading
from qtorch_perceptron.training.state import FitState
from qtorch_perceptron.training.survey import Survey


@dataclass(frozen=True)
class Settings:
    """How to train. ``QuantumPerceptronModule`` explains each."""

    rule: Callable[[Head], Rule] = CounterRule
    augment: nn.Module | None = None
    frontend_lr: float = 3e-3
    weight_decay: float = 0.05
    monitor: str | None = None
    stop_at: float | None = None

    def __post_init__(self) -> None:
        require_choice("monitor", self.monitor, (*METRICS, None))
        if self.monitor is None and self.stop_at is not None:
            raise ValueError(f"stop_at={self.stop_at} needs a metric to monitor")


class Fit:
    """Trains a model that has been built. Whoever drives it says when, and brings the batches.

    Nothing is read out before ``start``, and all that training reads out is read here.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        survey: Survey,
        validation: Survey | None,
        state: FitState,
        processes: Processes = Processes(),  # noqa: B008
    ) -> None:
        self.model, self.settings, self.state = model, settings, state
        self.survey, self.validation, self.processes = survey, validation, processes
        for seen in filter(None, (survey, validation)):
            class_indices(seen.labels, model.classes, seen.inputs.device)  # refuses unknown ones
        self.rule = settings.rule(model.head)
        self.rule.processes = processes
        if self.rule.sequential and (processes.count > 1 or model.is_hybrid):
            raise ValueError(
                f"{type(self.rule).__name__} is sequential: each sample needs the weights that the "
                "one before left, so it runs in one process, with no trainable front-end. "
                "Use CounterRule"
            )
        self._augment = settings.augment
        if isinstance(self._augment, Augment) and not self._augment.suits(
            survey.samples, model.shape
        ):
            self._augment = None
        self.optimizers = self._make_optimizers()
        self._chosen = [dict(optimizer.defaults) for optimizer in self.optimizers]
        if state.monitor != settings.monitor:
            state.monitor, state.best_value, state.best_state = settings.monitor, -inf, None
        self.plan: Plan | None = None
        self.evaluations: dict[str, Evaluation] = {}
        self._patterns: Tensor | None = None
        frontend = model.frontend
        self._frozen = frontend if isinstance(frontend, Backbone) and frontend.frozen else None

    @property
    def reached_goal(self) -> bool:
        return self.settings.stop_at is not None and self.state.best_value >= self.settings.stop_at

    def hyperparameters(self) -> dict[str, Any]:
        """The settings that are plain values, for loggers."""
        parts = {name: getattr(self.model, name) for name in ("binarizer", "frontend", "head")}
        parts |= {"augment": self.settings.augment, "rule": self.rule}
        values = vars(self.settings) | {"seed": self.state.seed}
        for role, part in parts.items():
            values[role] = None if part is None else type(part).__name__
            if part is not None:
                known = (self._chosen[-1] if part is self.rule else {}) | vars(part)
                values |= {
                    f"{role}/{k}": known.get(k, ...) for k in signature(type(part)).parameters
                }
        return {k: v for k, v in values.items() if v is None or type(v) in (bool, int, float, str)}

    def passes(self, plan: Plan, step: int = 0) -> list[Pass]:
        """All that the fit will read out from ``step`` on, or a bound if it may stop early."""
        processes, steps, size = self.processes.count, max(0, plan.steps - step), plan.batch_size
        ends, last, reviews = 0, size, plan.reviews
        if steps < inf and 0 < plan.epoch_steps < inf:
            ends = int(plan.steps // plan.epoch_steps - min(step, plan.steps) // plan.epoch_steps)
            last = np.ceil(self.survey.samples / processes) - (plan.epoch_steps - 1) * size
            last = int(last) if 0 < last < size else size
        if step and steps < inf:
            reviews = np.ceil(reviews * steps / plan.steps) + 1
        starts = not (self.state.started or self.model.is_hybrid)
        first = starts and (self.model.head.fits_thresholds or len(self.model.quantum_layers) > 1)
        passes = [
            Pass(size, (steps - ends) * processes, self.rule.sequential),
            Pass(last, ends * processes, self.rule.sequential),
            Pass(len(self.survey.labels), reviews + first),
        ]
        if self.validation is not None and self.validation.samples == inf:
            passes.append(Pass(self.validation.batch_size, inf))
        elif self.validation is not None:
            passes.append(Pass(-(-int(self.validation.samples) // processes), reviews * processes))
        return passes

    def start(self, plan: Plan, epoch: int = 0, step: int = 0) -> None:
        """Choose the first weights, or go on from the latest, unless a budget would run out."""
        approve(self.model, self.passes(plan, step), "this fit")
        self.plan, state, head = plan, self.state, self.model.head
        self._labels = class_indices(self.survey.labels, self.model.classes, head.unit.device)
        # A checkpoint has put its own settings into the optimisers.
        for optimizer, chosen in zip(self.optimizers, self._chosen, strict=True):
            for group in optimizer.param_groups:
                group.pop("initial_lr", None)
                group.update(chosen)
        self.rule.plan(plan.steps)
        if state.latest_state is not None:
            self.model.load_state_dict(state.latest_state)
            state.latest_state = None
        if not state.started and not self.model.is_hybrid:
            self.rule.reseed(state.seed)
            with torch.no_grad():
                self.rule.start(self._sample_patterns(), self._labels)
            if head.fits_thresholds:
                head.fit_thresholds(self._read_sample(), self._labels)
        state.started = True
        if self._frozen is not None and self.settings.augment is None:
            sample = self.survey.inputs[:: 1 + len(self._labels) // 1024].to(head.unit.device)
            self._frozen.remember(self.model.binarizer(sample) if self.model.binarizer else sample)
        if self._augment is None:
            head.remember()
        self.share_state()
        self.start_epoch(epoch)  # a resumed fit may begin within one

    def start_epoch(self, epoch: int) -> None:
        """Reseed all noise from the epoch's number, so that a resumed run repeats it."""
        seeds = np.random.SeedSequence([self.state.seed, epoch, self.processes.rank])
        # Seeding every kind of device takes as long as two small steps.
        seed_torch = torch.default_generator if self.model.head.unit.is_cpu else torch
        seed_torch.manual_seed(int(seeds.generate_state(1)[0]))
        # The rule's noise is the same in all processes.
        self.rule.reseed(np.random.SeedSequence([self.state.seed, epoch, 0], spawn_key=[0]))
        self._reseed_readouts(seeds)
        self._epoch, self._weights_before = epoch, self._weights()

    def step(
        self,
        inputs: Tensor,
        labels: Tensor,
        progress: float,
        backward: Callable[[Tensor], object] = Tensor.backward,
        step_first: Callable[[], object] | None = None,
    ) -> None:
        """Learn from a batch. A Trainer brings its own ``backward``, and first optimiser's step."""
        assert self.plan is not None
        self.state.reviewed, self.state.epochs = False, self._epoch + 1
        if self._augment is not None:
            inputs = self._augment(inputs)
        # The few samples that may end an epoch would spoil the batch norms' statistics.
        few = len(labels) <= max(1, self.plan.batch_size // 4)
        with evaluating(self.model.frontend if few else None):
            loss = self.rule.observe(self.model.encode(inputs), labels)
        if loss is not None:
            backward(loss)
        for counters in self.model.head.counters:
            if counters.grad is not None:
                self.processes.sum(counters.grad)
        for optimizer in self.optimizers:
            anneal(optimizer, progress)
        first, *others = self.optimizers
        (step_first or first.step)()
        for optimizer in others:
            optimizer.step()
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    parameter.grad = None

    def share_state(self) -> None:
        """Give every process the first one's state: batch norms and shot noise differ."""
        if self.processes.count > 1:
            own = {name: value.cpu() for name, value in self.model.state_dict().items()}
            self.model.load_state_dict(self.processes.from_first(own))

    @torch.no_grad()
    def review(self, validation: Reading | None = None) -> dict[str, float]:
        """Fit the thresholds and probabilities, measure the model, and keep it if it is best."""
        head, state = self.model.head, self.state
        self.share_state()
        readouts = self._read_sample()
        head.fit_thresholds(readouts, self._labels)
        values = self._measure("train", readouts, self._labels)
        if validation is not None:
            values |= self._measure("val", *validation.result())
        if state.monitor is not None:
            value = values[f"{'train' if validation is None else 'val'}/{state.monitor}"]
            if value >= state.best_value:
                state.best_state, state.best_value = self._snapshot(), value
        flipped = self._weights().ne_(self._weights_before)
        values["train/flip_ratio"] = flipped.count_nonzero().item() / len(flipped)
        state.history.append({"epoch": self._epoch, **values})
        state.reviewed = True
        return values

    def finish(self) -> None:
        """Put the best weights in the place of the latest, which a resumed fit goes on from."""
        if not self.state.reviewed:
            self._make_up_review()
        if self.state.best_state is not None:
            self.state.latest_state = self.state.latest_state or self._snapshot()
            self.model.load_state_dict(self.state.best_state)
        self.model.head.forget()
        if self._frozen is not None:
            self._frozen.forget()
        # A test then meets the same journal entries, whether or not the fit was resumed.
        self._reseed_readouts(
            np.random.SeedSequence([self.state.seed, self.processes.rank], spawn_key=[1])
        )

    def _reseed_readouts(self, seeds: np.random.SeedSequence) -> None:
        readouts = self.model.readouts
        for readout, seed in zip(readouts, seeds.spawn(1 + len(readouts))[1:], strict=True):
            readout.reseed(seed)

    def _make_up_review(self) -> None:
        """Resumed between its last step and its last review, a fit gets no batches at all."""
        self.start(Plan(epochs=0, epoch_steps=0, batch_size=0, reviews=1), self.state.epochs - 1)
        reading = None
        if self.validation is not None:
            reading = Reading(self.model)
            labels = class_indices(self.validation.labels, self.model.classes, self._labels.device)
            reading.add(self.validation.inputs, labels)
        self.review(reading)

    def _make_optimizers(self) -> list[Optimizer]:
        """The rule takes every quantum layer's counters, and AdamW any other parameter."""
        frontend = self.model.frontend
        parameters = [] if frontend is None else frontend.parameters()
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        counters = {layer.counters for layer in self.model.quantum_layers}
        if quantum := [parameter for parameter in trainable if parameter in counters]:
            self.rule.add_param_group({"params": quantum})
        if classical := [parameter for parameter in trainable if parameter not in counters]:
            lr, weight_decay = self.settings.frontend_lr, self.settings.weight_decay
            return [AdamW(classical, lr=lr, weight_decay=weight_decay), self.rule]
        return [self.rule]

    def _sample_patterns(self) -> Tensor:
        if self._patterns is None or self.model.is_hybrid:
            self._patterns = self.model.patterns(self.survey.inputs)
        return self._patterns

    def _read_sample(self) -> Tensor:
        first = self.processes.rank == 0
        readouts = self.model.read_patterns(self._sample_patterns()).cpu() if first else None
        return self.processes.from_first(readouts).to(self._labels.device)

    def _measure(self, stage: str, readouts: Tensor, labels: Tensor) -> dict[str, float]:
        self.model.head.calibrate(readouts, labels)
        self.evaluations[stage] = evaluation = self.model.head.evaluate(readouts, labels)
        values = evaluation.metrics(roc_auc=stage == "val" or self.state.monitor == "roc_auc")
        return {f"{stage}/{name}": value for name, value in values.items()}

    def _weights(self) -> Tensor:
        return torch.cat([(counters > 0).flatten() for counters in self.model.head.counters])

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.model.state_dict().items()}
