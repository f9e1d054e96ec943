"""A run's folder: its settings, its results, and all that a methods section needs."""

import json
import math
import secrets
import shlex
import shutil
import time
from hashlib import file_digest, sha256
from importlib.metadata import distributions
from pathlib import Path
from platform import python_version
from typing import Any

import yaml
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from qtorch_perceptron.module import QuantumPerceptronModule

_PACKAGES = ("lightning", "numpy", "qiskit", "qtorch", "scikit-learn", "scipy", "torch")
# These change what a run may spend, and nothing about its results.
_LIMITS = ("shot_budget", "time_budget", "max_circuits")
_SETTINGS_FILES = {"config.yaml", "hparams.yaml"}


class RunFolder(Callback):
    """As a callback, it saves a fit's settings, and after Ctrl-C or SIGTERM its weights."""

    def __init__(self, root: str, command: str, settings: dict[str, Any], ckpt: str | None) -> None:
        self.root, self.command, self.settings = Path(root), command, settings
        self.checkpoint = None if ckpt is None else Path(ckpt)
        self.path = self.root / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        self._journal: Path | None = None

    def keep_journal(self, module: QuantumPerceptronModule) -> None:
        """Until a command has finished, its jobs wait where the same command finds them again."""
        model = {k: v for k, v in self.settings["model"].items() if k not in _LIMITS}
        tested = self.checkpoint and self.command != "fit" and _checksum(self.checkpoint)
        experiment = [self.command, model, self.settings["data"], tested or None]
        digest = sha256(json.dumps(experiment, sort_keys=True).encode()).hexdigest()
        folder = self.root / "unfinished" / digest[:16]
        self._journal = folder if module.readout.keep_journal(folder) else None

    def write_results(self, module: QuantumPerceptronModule, stage: str) -> None:
        evaluation, exact = module.evaluations[stage], module.exact_evaluations.get(stage)
        values = evaluation.metrics()
        exact_values = {} if exact is None else exact.metrics()
        named = {f"{stage}/{name}": value for name, value in values.items()}
        named |= {f"exact/{name}": value for name, value in exact_values.items()}
        record = {
            **{name: None if math.isnan(value) else value for name, value in named.items()},
            f"{stage}/confusion_matrix": evaluation.confusion.tolist(),
            "classes": module.classes,
            "readout": module.readout_description,
        }
        self._write("metrics.json", json.dumps(record, indent=1))
        print(f"\nOn {len(evaluation.labels):,} {stage} samples. Readout: {record['readout']}")
        for name, value in values.items():
            beside = f"  (exact: {exact_values[name]:.4f})" if exact_values else ""
            print(f"  {stage}/{name:<18} {value:.4f}{beside}")

    def write_methods(self, module: QuantumPerceptronModule) -> None:
        """The run is complete, so the same command is a new experiment from here on."""
        path = self.path / "best.ckpt" if self.command == "fit" else self.checkpoint
        assert path is not None
        versions = {d.name: d.version for d in distributions() if d.name.startswith(_PACKAGES)}
        methods = {
            "command": self.command,
            "checkpoint": {"path": str(path), "sha256": _checksum(path)},
            "versions": {"python": python_version(), **dict(sorted(versions.items()))},
            **module.readout.methods(),
            "readout": module.readout_description,
        }
        self._write_settings()
        self._write("methods.json", json.dumps(methods, indent=1))
        if self._journal is not None and self._journal.exists():
            shutil.move(self._journal, self.path / "journal")

    def discard_if_unused(self) -> None:
        """A logger makes the folder before a fit can be refused. Settings alone are no run."""
        if self.path.is_dir() and {file.name for file in self.path.iterdir()} <= _SETTINGS_FILES:
            shutil.rmtree(self.path)

    def how_to_resume(self) -> str:
        own = (self.path / f"{name}.ckpt" for name in ("best", "interrupted", "last"))
        path = next((path for path in own if path.exists()), self.checkpoint)
        if path is None:
            return "No checkpoint was written yet: run the same command again."
        return f"To resume: qtorch-perceptron fit --ckpt_path {shlex.quote(str(path))}"

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            print(getattr(trainer.datamodule, "summary", ""))  # type: ignore[attr-defined]
            print(module.summary)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            self._write_settings()

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        stopped = isinstance(exception, KeyboardInterrupt | SIGTERMException)
        # Saving needs all processes, and each of several stops at a moment of its own.
        is_alone = trainer.world_size == 1
        if stopped and trainer.state.fn == "fit" and trainer.global_step and is_alone:
            trainer.save_checkpoint(self.path / "interrupted.ckpt", weights_only=False)

    def _write_settings(self) -> None:
        self._write(
            "config.yaml", yaml.safe_dump(self.settings, sort_keys=False, allow_unicode=True)
        )

    def _write(self, name: str, text: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text, encoding="utf-8")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
