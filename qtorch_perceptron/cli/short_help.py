"""One screen of help for each command. It is written out, as the parser takes seconds to load."""

from qtorch_perceptron import __version__

_PROGRAM = """\
usage: qtorch-perceptron [COMMAND] [OPTIONS]

Train and test classifiers that are made of quantum perceptrons.

commands:
  fit        Train a model, test it, and write a report
  test       Score a checkpoint on test data
  validate   Score a checkpoint on validation data
  predict    Label new samples, and write the labels to a CSV file
  reproduce  Train the classifiers of the paper's tables again

With no command, it trains the paper's 3-vs-0 classifier on the Aer simulator.

options:
  --version   Show the version
  -h, --help  Show this help or, after a command, that command's main options

example:
  qtorch-perceptron fit --data digits"""

_CHECKPOINT = "  --ckpt_path FILE         The trained model, such as runs/NAME/best.ckpt"

_READOUT = """\
readout (exact, unless a config or one of these says otherwise):
  --model.shots 1024       Shots for each circuit; simulated if given alone
  --model.noise fez        Add a device's noise, without running circuits
  --model.sampler aer      Run every circuit: aer, fake_device or ibm
  --dry_run                Print what the circuits would cost, and send none"""

_MORE = """\
more:
  --config FILE            Read options from a YAML file; later options win
  --print_config           Print every setting as such a file, and stop
  --help-all               List every option"""

_FIT = f"""\
usage: qtorch-perceptron fit [OPTIONS]
Train a model, test it, and write both to a new folder under runs/.

data and training:
  --data PATH              Images, a table, arrays, or a name (default: digits)
  --data.batch_size 64     Samples in each step
  --model.head VoteHead    How neurons decide; --model.head.help NAME has more
  --trainer.max_epochs 20  Passes over the data (default: by its size)
  --seed_everything 0      Fixes the first weights and all noise
  --ckpt_path FILE         Resume a run, such as runs/NAME/last.ckpt

{_READOUT}

{_MORE}"""

_TEST = f"""\
usage: qtorch-perceptron test --ckpt_path FILE [OPTIONS]
Score a model on test data, and write a report to a new folder under runs/.

model and data:
{_CHECKPOINT}
  --data PATH              Other labelled data (default: the run's own)
  --data.test_samples 200  Test on only this many samples

{_READOUT}

{_MORE}"""

_VALIDATE = f"""\
usage: qtorch-perceptron validate --ckpt_path FILE [OPTIONS]
Score a model on validation data, and write to a new folder under runs/.

model and data:
{_CHECKPOINT}
  --data PATH              Other labelled data (default: the run's own)

{_READOUT}

{_MORE}"""

_PREDICT = f"""\
usage: qtorch-perceptron predict --ckpt_path FILE --data PATH [OPTIONS]
Write each sample's label and class probabilities to a CSV file.

model and data:
{_CHECKPOINT}
  --data PATH              One image, a folder of images, a table or arrays
  --output FILE            The file to write (default: predictions.csv)

{_READOUT}

{_MORE}"""

_REPRODUCE = f"""\
usage: qtorch-perceptron reproduce [OPTIONS]
Train the 300 classifiers of the paper's Tables 3 to 8, and compare with it.

options:
  --output PATH            The folder for the tables (default: runs/paper)
  --rule paper             The learning rule: paper or counter
  --epochs 10              Passes over the data (default: by the rule)
  --shots 8192             Simulated shots for each readout
  --seed 0                 Fixes the weights, the order and the shot noise

{_MORE}"""

_COMMANDS = {
    "fit": _FIT,
    "test": _TEST,
    "validate": _VALIDATE,
    "predict": _PREDICT,
    "reproduce": _REPRODUCE,
}


def quick_answer(args: list[str]) -> str | None:
    """The version or the short help, if ``args`` ask for either."""
    if "--version" in args:
        return f"qtorch-perceptron {__version__}"
    if {"-h", "--help"} & set(args):
        return _COMMANDS.get(args[0], _PROGRAM)
    return None
