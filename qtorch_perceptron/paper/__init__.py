"""The paper's Tables 3 to 8, trained again."""

from qtorch_perceptron.paper.comparison import reproduce
from qtorch_perceptron.paper.tables import headline, train_tables

__all__ = ["headline", "reproduce", "train_tables"]
