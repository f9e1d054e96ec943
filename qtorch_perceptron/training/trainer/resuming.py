"""Refusing a resume that would not go on with the same run."""

from math import inf
from typing import Any

from lightning.pytorch import Trainer

from qtorch_perceptron.training.state import FitState
from qtorch_perceptron.training.survey import Survey
from qtorch_perceptron.training.trainer.data import survey_loaders

_ADVICE = (
    "Resume with the run's own data, split and data seed. To train on other data, "
    "fit load(path) with no ckpt_path"
)


def fingerprints(training: Survey, validation: Survey | None) -> dict[str, Any]:
    return {
        "training": _fingerprint(training),
        "validation": None if validation is None else _fingerprint(validation),
    }


def refuse_other_run(trainer: Trainer, saved: FitState, steps: int, data: dict[str, Any]) -> None:
    """``saved`` and ``steps`` are the checkpoint's, and ``data`` the fingerprints of this fit."""
    limits = {"epochs": (trainer.max_epochs, saved.epochs), "steps": (trainer.max_steps, steps)}
    for unit, (limit, done) in limits.items():
        if limit is not None and 0 <= limit < done:
            raise ValueError(
                f"max_{unit}={limit} is less than the checkpoint's {done} {unit}: "
                "raise it, or train a new model"
            )
    for part, before in saved.data.items():
        if before != data[part] and (change := _change(trainer, part, before, data[part])):
            raise ValueError(f"the {part} data is not the checkpoint's: {change}. {_ADVICE}")


def _fingerprint(survey: Survey) -> dict[str, Any]:
    values, whole = survey.inputs.float(), survey.batches < inf
    return {
        "samples": survey.samples,
        "digest": survey.digest if whole else None,
        "mean": values.mean().item(),
        "spread": values.std(correction=0).item(),
    }


def _change(trainer: Trainer, part: str, before: Any, now: Any) -> str | None:
    if before is None or now is None:
        return "there was none" if before is None else "there is none now"
    low, high = sorted((before["spread"], now["spread"]))
    if high > 2 * low or abs(before["mean"] - now["mean"]) > high:
        was, are = (f"{side['mean']:.3g} ± {side['spread']:.3g}" for side in (before, now))
        return f"its values were {was}, and are {are}"
    if None in (before["digest"], now["digest"]) or before["digest"] == now["digest"]:
        return None
    # A loader that draws or distorts its samples at random differs from itself too.
    again = fingerprints(*survey_loaders(trainer, seed=1))[part]
    if before["samples"] != now["samples"] == again["samples"]:
        return f"it had {before['samples']:,} samples, and has {now['samples']:,}"
    return "it holds other samples" if now["digest"] == again["digest"] else None
