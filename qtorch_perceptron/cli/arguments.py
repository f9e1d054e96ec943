"""Short forms of the command line, spelt out for LightningCLI."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from qtorch_perceptron import checkpoint
from qtorch_perceptron.data import FileDataModule
from qtorch_perceptron.devices import ShotBudgetError

QUICKSTART = Path(__file__).with_name("quickstart.yaml")
BUILT_IN_DATA = {"digits": "DigitsDataModule", "semeion": "SemeionDataModule"}
SAMPLERS = ("aer", "fake_device", "ibm")
_SETTLED = ("seed_everything", "model.binarizer", "model.frontend", "model.head")


def complete(args: list[str]) -> list[str]:
    """Fill in the command, ``--data PATH``, and the settings of a checkpoint's run."""
    words = [word for arg in args for word in _split(arg)]
    if words and not words[0].startswith("-"):
        command, *words = words
    else:
        command = "fit"
        if not {"-c", "--config", "--data", "--ckpt_path"} & set(words):
            words = ["--config", str(QUICKSTART), *words]
    inherited = []
    for index, (option, value) in enumerate(pairwise(words.copy())):
        if option == "--data":
            words[index + 1] = _data_module(value)
        elif option == "--model.sampler" and value in SAMPLERS:
            words[index + 1] = f"qtorch_perceptron.samplers.{value}"
        elif option == "--ckpt_path":
            checkpoint.read(value)  # a clear message, before Lightning trips over a bad file
            inherited = _run_settings(command, Path(value), has_data="--data" in words)
    return [command, *inherited, *words]


def names_data(args: list[str]) -> bool:
    """Whether the data is chosen, by an option or in a config, and not left to the default."""
    configs = (Path(value) for option, value in pairwise(args) if option in ("-c", "--config"))
    chosen = any(
        arg.split("=")[0] in ("--data", "--data.class_path", "--data.split") for arg in args
    )
    return chosen or any(
        path.is_file() and "data" in (yaml.safe_load(path.read_text(encoding="utf-8")) or ())
        for path in configs
    )


def refuse_unknown_samples(path: Path, data: FileDataModule, split: str) -> None:
    """A format-1 checkpoint cannot tell its training file, perhaps moved, from a new one."""
    saved, config = checkpoint.record(checkpoint.read(path)), path.with_name("config.yaml")
    if "seen" in saved or data.independent:
        return
    run = _flat(yaml.safe_load(config.read_text(encoding="utf-8"))) if config.is_file() else {}
    is_own = run.get("data.source") == str(data.source)
    if not is_own and split not in data.read_like(saved["layout"], saved["classes"]).parts:
        raise ValueError(
            f"{path} does not record its training samples. If all of {data.source} is new to it, "
            "add --data.independent true. If it is the run's data, name it in the run's "
            "config.yaml, beside the checkpoint"
        )


def refuse_other_model(resumed: Path, settings: dict[str, Any]) -> None:
    """A resumed fit takes these from its checkpoint, so a new value could only be ignored."""
    config = resumed.with_name("config.yaml")
    if not config.is_file():
        return
    before, now = (_flat(s) for s in (yaml.safe_load(config.read_text(encoding="utf-8")), settings))
    for name, value in before.items():
        if ".".join(name.split(".")[:2]) in _SETTLED and now.get(name, ...) != value:
            raise ValueError(
                f"{name} was {value} in the checkpoint's run, and a resume cannot change it: "
                "drop the setting, or train a new model"
            )


def short_message(error: Exception) -> str:
    """jsonargparse lists every type that it tried; the key and the innermost cause say it all."""
    lines = [line.strip(" -") for line in str(error).splitlines()]
    noise = ("Does not validate", "Subtypes", "Errors", "Given value", "Expected a <class 'None")
    return " ".join(dict.fromkeys(line for line in lines if not line.startswith(noise)))


def advice(args: list[str], error: Exception) -> str:
    """The options behind a budget's advice."""
    if not isinstance(error, ShotBudgetError):
        return ""
    less = {"test": "--data.test_samples", "validate": "--data.validation", "predict": "--data"}
    option = less.get(args[0] if args else "fit", "--trainer.max_epochs")
    return f". The options are --model.shots, {option}, --model.time_budget and --model.shot_budget"


def _flat(settings: Any, name: str = "") -> dict[str, Any]:
    """Each value under its option's name on the command line."""
    if not isinstance(settings, dict):
        return {name.strip(".").replace(".init_args", "").removesuffix(".class_path"): settings}
    return {k: v for key, part in settings.items() for k, v in _flat(part, f"{name}.{key}").items()}


def _split(arg: str) -> list[str]:
    known = arg.startswith(("--config=", "--data=", "--ckpt_path=", "--model.sampler="))
    return arg.split("=", 1) if known else [arg]


def _data_module(value: str) -> str:
    if value.endswith(("DataModule", ".yaml", ".yml")) or value.startswith("{"):
        return value
    if value.lower() in BUILT_IN_DATA and not Path(value).exists():
        return BUILT_IN_DATA[value.lower()]
    source = str(Path(value).resolve()) if Path(value).exists() else value
    module = {"class_path": "FileDataModule", "init_args": {"source": source}}
    return json.dumps(module, ensure_ascii=False)


def _run_settings(command: str, path: Path, has_data: bool) -> list[str]:
    """A resumed fit keeps all its settings. A test keeps the data, but not a costly sampler."""
    config = path.with_name("config.yaml")
    if not config.is_file() or command == "predict":
        return []
    data = yaml.safe_load(config.read_text(encoding="utf-8"))["data"]
    knows_its_samples = "seen" in checkpoint.record(checkpoint.read(path))
    if command == "fit":
        # A format-1 run split equal samples freely, and must go on with that split.
        as_split = not knows_its_samples and data["class_path"].endswith(".FileDataModule")
        return ["--config", str(config), *["--data.independent=true"] * as_split]
    # The run's label position or sample size need not suit other data, which the layout reads.
    return (
        [] if has_data and knows_its_samples else ["--data", json.dumps(data, ensure_ascii=False)]
    )
