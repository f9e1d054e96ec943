"""fit, validate, test and predict, and the files that they leave."""

import math
import sys
from collections.abc import Sized
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.io import CheckpointIO

from qtorch_perceptron import checkpoint
from qtorch_perceptron.cli.arguments import names_data, refuse_other_model, refuse_unknown_samples
from qtorch_perceptron.cli.planning import PlanFitAndTest, evaluation_pass, print_plan
from qtorch_perceptron.cli.run_folder import RunFolder
from qtorch_perceptron.data import FileDataModule, InMemoryDataModule, write_predictions
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn.costs import Pass
from qtorch_perceptron.training import default_epochs
from qtorch_perceptron.training.trainer.stopping import AtomicCheckpointIO


class Commands(LightningCLI):
    """LightningCLI, where a fit ends with a test and writes to a new folder of its own."""

    model: QuantumPerceptronModule
    datamodule: Any
    folder: RunFolder

    def __init__(self, args: list[str]) -> None:
        self.command, self._args = args[0], args
        super().__init__(
            QuantumPerceptronModule,
            LightningDataModule,
            subclass_mode_data=True,
            save_config_callback=None,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_kwargs={"exit_on_error": False},
            trainer_defaults={
                "accelerator": "cpu",
                "default_root_dir": "runs",
                "enable_model_summary": False,
            },
            args=args,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults({"data": {"class_path": "qtorch_perceptron.data.DigitsDataModule"}})
        parser.add_argument(
            "--dry_run",
            action="store_true",
            help="Print the command's whole cost, and send nothing.",
        )
        if self.command == "predict":
            parser.add_argument("--output", default="predictions.csv", help="The CSV to write.")

    def before_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        if self.subcommand != "fit" and config.ckpt_path is None:
            raise ValueError(f"{self.subcommand} needs --ckpt_path")
        if config.ckpt_path is not None and not names_data(self._args):
            raise ValueError(
                f"{self.subcommand} needs --data"
                + ", as no config.yaml lies beside the checkpoint" * (self.subcommand != "predict")
            )
        if self.subcommand == "fit" and config.ckpt_path is not None:
            refuse_other_model(Path(config.ckpt_path), self._settings())
        root = config.trainer.default_root_dir or "runs"
        self.folder = RunFolder(root, self.command, self._settings(), config.ckpt_path)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings, folder = self.config_init[self.subcommand].trainer, self.folder.path
        self.folder.keep_journal(self.model)
        kwargs["default_root_dir"] = folder
        if self._dry_run:
            kwargs["logger"] = False
        elif settings.logger in (None, True):
            kwargs["logger"] = self.subcommand == "fit" and CSVLogger(
                folder, "", version="", flush_logs_every_n_steps=1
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
            own = PlanFitAndTest(self._dry_run), self.folder
            kwargs["callbacks"] = [*_as_list(settings.callbacks), *own]
            if settings.enable_checkpointing is not False:
                kwargs["callbacks"].append(
                    ModelCheckpoint(
                        folder,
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
            trainer.save_checkpoint(self.folder.path / "best.ckpt", weights_only=False)
            self._conclude("test", trainer.test(model, datamodule=self.datamodule, verbose=False))
        except (KeyboardInterrupt, SystemExit):  # Lightning's name for Ctrl-C and SIGTERM
            sys.exit(f"\nStopped. {self.folder.how_to_resume()}")
        finally:
            self.folder.discard_if_unused()

    def validate(self, **kwargs: Any) -> None:
        self._plan_evaluation("validate", "val")
        results = self.trainer.validate(**_safely(kwargs, verbose=False))
        if not results:
            raise ValueError("the data has no validation split: set --data.validation, or use test")
        self._conclude("val", results)

    def test(self, **kwargs: Any) -> None:
        self._plan_evaluation("test", "test")
        self._conclude("test", self.trainer.test(**_safely(kwargs, verbose=False)))

    def predict(self, ckpt_path: str, **kwargs: Any) -> None:
        model, output = self.model, Path(self.config.predict.output)
        if not isinstance(self.datamodule, FileDataModule):
            raise ValueError("predict needs --data PATH: a folder, an image, arrays or a table")
        if output.exists():
            raise FileExistsError(f"{output} exists: choose another --output")
        model.restore(checkpoint.read(ckpt_path))
        samples = self.datamodule.read_inputs(model.layout, model.classes)
        if self._dry_run:
            inputs = model.check_inputs(samples.inputs)
            print_plan(model, [Pass(len(inputs), adaptive=model.adaptive)], "this prediction")
        labels, probabilities = model.predict_step(samples.inputs)
        write_predictions(output, samples.names, labels.tolist(), probabilities, model.classes)
        print(f"Wrote {len(labels):,} predictions to {output} ({model.readout_description})")
        if model.model.is_metered:
            self.folder.write_methods(model)
            print(f"Run folder: {self.folder.path}")

    @property
    def _dry_run(self) -> bool:
        return self.config[self.command].dry_run

    def _plan_evaluation(self, command: str, stage: str) -> None:
        """A real run needs no more than this: its reading is refused whole, or not at all."""
        if isinstance(self.datamodule, FileDataModule):
            refuse_unknown_samples(Path(self.config[command].ckpt_path), self.datamodule, stage)
        if self._dry_run:
            self.model.restore(checkpoint.read(self.config[command].ckpt_path))
            self.datamodule.prepare_data()
            if isinstance(self.datamodule, InMemoryDataModule):
                self.datamodule.setup_for(self.model, command)
            else:
                self.datamodule.setup(command)
            loader = getattr(self.datamodule, f"{stage}_dataloader")()
            limit = getattr(self.trainer, f"limit_{stage}_batches")
            reading = evaluation_pass(self.model, self.trainer, loader, limit)
            print_plan(self.model, [reading], f"{command} on {reading.samples:,} samples")

    def _settings(self) -> dict[str, Any]:
        settings = yaml.safe_load(self.parser.dump(self.config, skip_none=False))[self.command]
        return {k: v for k, v in settings.items() if k not in ("ckpt_path", "dry_run")}

    def _conclude(self, stage: str, results: list[Any]) -> None:
        if not self.trainer.is_global_zero or not results:
            return
        if self.command != "fit" and isinstance(self.datamodule, InMemoryDataModule):
            print(self.datamodule.summary)
        self.folder.write_results(self.model, stage)
        if stage == "test" and isinstance(self.datamodule, InMemoryDataModule):
            from qtorch_perceptron import report  # slow to import

            report.write_report(self.folder.path / "report.html", self.model, self.datamodule)
        self.folder.write_methods(self.model)
        print(f"Run folder: {self.folder.path}")


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] * (given is not None)


def _safely(kwargs: dict[str, Any], **more: Any) -> dict[str, Any]:
    return kwargs | more | {"weights_only": True}
