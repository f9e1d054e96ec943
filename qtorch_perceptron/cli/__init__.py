"""The command line: `python train.py` and `qtorch-perceptron`."""

import sys

from qtorch_perceptron.cli.short_help import quick_answer


def main(args: list[str] | None = None) -> None:
    """Run one command. Bad input ends it with a short message."""
    args = sys.argv[1:] if args is None else args
    if answer := quick_answer(args):
        print(answer)
        return
    try:
        from qtorch_perceptron.cli.running import run  # imports torch and Lightning

        run(["--help" if arg == "--help-all" else arg for arg in args])
    except KeyboardInterrupt:
        sys.exit("\nStopped.")
