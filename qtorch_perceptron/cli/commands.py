"""fit, validate, test and predict, and the files that they leave."""

import json
import math
import secrets
import time
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger

from qtorch_perceptron import checkpoint
from qtorch_perceptron.data import (
    FileDataModule,
    InMemoryDataModule,
    read_inputs,
    write_predictions,
)
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.training import default_epochs

DESCRIPTION = (
    "Quantum perceptron classifiers. With no command, train the paper's 3-vs-0 classifier on Aer. "
    "`reproduce` trains the paper's tables again."
)


class Commands(LightningCLI):
    """LightningCLI, where a fit ends with a test and writes to a new folder of its own."""

    model: QuantumPerceptronModule
    datamodule: Any

    def __init__(self, args: list[str]) -> None:
        self.folder = Path()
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

    def _prepare_subcommand_parser(self, klass: type, subcommand: str, **kwargs: Any) -> Any:
        parser = super()._prepare_subcommand_parser(klass, subcommand, **kwargs)
        if subcommand == "predict":
            parser.add_argument("--output", default="predictions.csv", help="The CSV to write.")
        return parser

    def before_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        if self.subcommand != "fit" and config.ckpt_path is None:
            raise ValueError(f"{self.subcommand} needs --ckpt_path")
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        self.folder = Path(config.trainer.default_root_dir or "runs") / name

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = self.config_init[self.subcommand].trainer
        kwargs["default_root_dir"] = self.folder
        if settings.logger in (None, True):
            kwargs["logger"] = self.subcommand == "fit" and CSVLogger(self.folder, "", version="")
        if self.subcommand == "fit":
            self.datamodule.prepare_data()
            self.datamodule.setup("fit")
            if settings.max_epochs is None and settings.max_steps == -1:
                loader = self.datamodule.train_dataloader()
                kwargs["max_epochs"] = default_epochs(len(loader.dataset))
            given = settings.callbacks or []
            given = given if isinstance(given, list) else [given]
            kwargs["callbacks"] = [*given, _RunFiles(self.folder, self._settings_as_yaml())]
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
        trainer.fit(**_safely(kwargs))
        trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=False)
        self._conclude("test", trainer.test(model, datamodule=self.datamodule, verbose=False))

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

    def _settings_as_yaml(self) -> str:
        config = self.config.fit.clone()
        del config["ckpt_path"]
        return self._parser("fit").dump(config, skip_none=False)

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


def _safely(kwargs: dict[str, Any], **more: Any) -> dict[str, Any]:
    return kwargs | more | {"weights_only": True}


class _RunFiles(Callback):
    """Says what was picked and saves the settings; after Ctrl-C, the weights as well."""

    def __init__(self, folder: Path, settings: str) -> None:
        self.folder, self.settings = folder, settings

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "config.yaml").write_text(self.settings, encoding="utf-8")
            print(getattr(trainer.datamodule, "summary", ""))  # type: ignore[attr-defined]
            print(module.summary)

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        if (
            isinstance(exception, KeyboardInterrupt)
            and trainer.global_step
            and trainer.world_size == 1
        ):
            trainer.save_checkpoint(self.folder / "interrupted.ckpt", weights_only=False)
            print(f"\nStopped. The weights so far are in {self.folder / 'interrupted.ckpt'}")
