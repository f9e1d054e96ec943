"""The discrete rules that train binary weights."""

from qtorch_perceptron.optim.counter import CounterRule
from qtorch_perceptron.optim.paper import PaperRule
from qtorch_perceptron.optim.rule import Rule

__all__ = ["CounterRule", "PaperRule", "Rule"]
