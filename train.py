"""The `qtorch-perceptron` command, for use in a checkout."""

from qtorch_perceptron.cli import main

if __name__ == "__main__":
    main()
