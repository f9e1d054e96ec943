"""fit, validate, test and predict, and the files that they leave."""

import json
import math
import secrets
import shlex
import sys
import time
from collections.abc import Sized
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.io import CheckpointIO
from lightning.pytorch.utilities.exceptions import SIGTERMException

from qtorch_perceptron import checkpoint
from qtorch_perceptron.cli.arguments import refuse_other_model
from qtorch_perceptron.data import (
    FileDataModule,
    InMemoryDataModule,
    read_inputs,
    write_predictions,
)
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.training import default_epochs
from qtorch_perceptron.training.trainer.stopping import AtomicCheckpointIO

DESCRIPTION = (
    "Quantum perceptron classifiers. With no command, train the paper's 3-vs-0 classifier on Aer. "
    "`reproduce` trains the paper's tables again."
)


class Commands(LightningCLI):
    """LightningCLI, where a fit ends with a test and writes to a new folder of its own."""

    model: QuantumPerceptronModule
    datamodule: Any

    def __init__(self, args: list[str]) -> None:
        self.command, self.folder = args[0], Path()
        strict = {"exit_on_error": False}
        super().__init__(
            QuantumPerceptronModule,
            LightningDataModule,
            subclass_mode_data=True,
            save_config_callback=None,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_kwargs={"description": DESCRIPTION, **strict},
            trainer_defaults={
                "accelerator": "cpu",
                "default_root_dir": "runs",
                "enable_model_summary": False,
            },
            args=args,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults({"data": {"class_path": "qtorch_perceptron.data.DigitsDataModule"}})
        if self.command == "predict":
            parser.add_argument("--output", default="predictions.csv", help="The CSV to write.")

    def before_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        if self.subcommand != "fit" and config.ckpt_path is None:
            raise ValueError(f"{self.subcommand} needs --ckpt_path")
        if self.subcommand == "fit" and config.ckpt_path is not None:
            refuse_other_model(Path(config.ckpt_path), self._settings())
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        self.folder = Path(config.trainer.default_root_dir or "runs") / name

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = self.config_init[self.subcommand].trainer
        kwargs["default_root_dir"] = self.folder
        if settings.logger in (None, True):
            kwargs["logger"] = self.subcommand == "fit" and CSVLogger(
                self.folder, "", version="", flush_logs_every_n_steps=1
            )
        if self.subcommand == "fit":
            self.datamodule.prepare_data()
            self.datamodule.setup("fit")
            if settings.max_epochs is None and settings.max_steps == -1:
                dataset = getattr(self.datamodule.train_dataloader(), "dataset", None)
                samples = len(dataset) if isinstance(dataset, Sized) else math.inf
                kwargs["max_epochs"] = default_epochs(samples)
            plugins = _as_list(settings.plugins)
            if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
                kwargs["plugins"] = [*plugins, AtomicCheckpointIO()]
            run_files = _RunFiles(self.folder, self._settings())
            kwargs["callbacks"] = [*_as_list(settings.callbacks), run_files]
            if settings.enable_checkpointing is not False:
                kwargs["callbacks"].append(
                    ModelCheckpoint(
                        self.folder,
                        "last",
                        save_on_train_epoch_end=True,
                        enable_version_counter=False,
                    )
                )
        return super().instantiate_trainer(**kwargs)

    def fit(self, **kwargs: Any) -> None:
        trainer, model = self.trainer, self.model
        try:
            trainer.fit(**_safely(kwargs))
            trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=False)
            self._conclude("test", trainer.test(model, datamodule=self.datamodule, verbose=False))
        except (
            KeyboardInterrupt,
            SystemExit,
        ):  # Lightning turns Ctrl-C and SIGTERM into the latter
            sys.exit(f"\nStopped. {self._how_to_resume(kwargs['ckpt_path'])}")

    def validate(self, **kwargs: Any) -> None:
        results = self.trainer.validate(**_safely(kwargs, verbose=False))
        if not results:
            raise ValueError("the data has no validation split: set --data.validation, or use test")
        self._conclude("val", results)

    def test(self, **kwargs: Any) -> None:
        self._conclude("test", self.trainer.test(**_safely(kwargs, verbose=False)))

    def predict(self, ckpt_path: str, **kwargs: Any) -> None:
        model, output = self.model, Path(self.config.predict.output)
        if not isinstance(self.datamodule, FileDataModule):
            raise ValueError("predict needs --data PATH: a folder, an image, an .npz or a table")
        if output.exists():
            raise FileExistsError(f"{output} exists: choose another --output")
        model.restore(checkpoint.read(ckpt_path))
        samples = read_inputs(self.datamodule.source, model.layout)
        labels, probabilities = model.predict_step(samples.inputs)
        write_predictions(output, samples.names, labels.tolist(), probabilities, model.classes)
        print(f"Wrote {len(labels):,} predictions to {output} ({model.readout_description})")

    def _settings(self) -> dict[str, Any]:
        settings = yaml.safe_load(self.parser.dump(self.config, skip_none=False))["fit"]
        del settings["ckpt_path"]
        return settings

    def _how_to_resume(self, resumed_from: str | None) -> str:
        own = (self.folder / f"{name}.ckpt" for name in ("best", "interrupted", "last"))
        path = next((path for path in own if path.exists()), resumed_from)
        if path is None:
            return "No checkpoint was written yet: run the same command again."
        return f"To resume: qtorch-perceptron fit --ckpt_path {shlex.quote(str(path))}"

    def _conclude(self, stage: str, results: list[Any]) -> None:
        if not self.trainer.is_global_zero or not results:
            return
        values = self.model.evaluations[stage].metrics()
        confusion = self.model.evaluations[stage].confusion
        record = {
            **{f"{stage}/{k}": None if math.isnan(v) else v for k, v in values.items()},
            f"{stage}/confusion_matrix": confusion.tolist(),
            "classes": self.model.classes,
            "readout": self.model.readout_description,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "metrics.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
        print(f"\nOn {confusion.sum():,} {stage} samples. Readout: {record['readout']}")
        for name, value in values.items():
            print(f"  {stage}/{name:<18} {value:.4f}")
        if stage == "test" and isinstance(self.datamodule, InMemoryDataModule):
            from qtorch_perceptron import report  # slow to import

            report.write_report(self.folder / "report.html", self.model, self.datamodule)
        print(f"Run folder: {self.folder}")


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] * (given is not None)


def _safely(kwargs: dict[str, Any], **more: Any) -> dict[str, Any]:
    return kwargs | more | {"weights_only": True}


class _RunFiles(Callback):
    """Says what was picked and saves the settings; after Ctrl-C or SIGTERM, the weights as well."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self.settings = folder, settings

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            self.folder.mkdir(parents=True, exist_ok=True)
            settings = yaml.safe_dump(self.settings, sort_keys=False, allow_unicode=True)
            (self.folder / "config.yaml").write_text(settings, encoding="utf-8")
            print(getattr(trainer.datamodule, "summary", ""))  # type: ignore[attr-defined]
            print(module.summary)

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        stopped = isinstance(exception, KeyboardInterrupt | SIGTERMException)
        # Saving needs all processes, and each of several stops at a moment of its own.
        if (
            stopped
            and trainer.state.fn == "fit"
            and trainer.global_step
            and trainer.world_size == 1
        ):
            trainer.save_checkpoint(self.folder / "interrupted.ckpt", weights_only=False)
