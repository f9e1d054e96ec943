"""Running a command, with its errors as one short message."""

import logging
import sys
import warnings
from argparse import ArgumentError

from jsonargparse import auto_cli

from qtorch_perceptron.cli.arguments import advice, complete, short_message
from qtorch_perceptron.cli.commands import Commands
from qtorch_perceptron.cli.planning import DryRun


def run(args: list[str]) -> None:
    # Lightning's hardware banners and tips would bury the results.
    for name in ("pytorch.utilities.rank_zero", "fabric.utilities.seed"):
        logging.getLogger(f"lightning.{name}").setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", category=DeprecationWarning)
            if args[:1] == ["reproduce"]:
                from qtorch_perceptron.paper import reproduce  # imports matplotlib

                auto_cli(reproduce, args[1:], as_positional=False, exit_on_error=False)
            else:
                Commands(complete(args))
    except DryRun:
        return
    except (ArgumentError, ValueError, OSError, RuntimeError, ImportError, MemoryError) as error:
        sys.exit(f"error: {short_message(error)}{advice(args, error)}")
