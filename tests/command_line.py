import json
from pathlib import Path

from qtorch_perceptron.cli import main


def run(*args):
    """The new run's folder and metrics."""
    before = set(Path().glob("runs/2*"))
    main([*map(str, args), "--trainer.enable_progress_bar=false"])
    (folder,) = set(Path().glob("runs/2*")) - before
    return folder, json.loads((folder / "metrics.json").read_text())
