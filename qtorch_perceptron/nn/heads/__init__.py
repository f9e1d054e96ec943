"""Heads: quantum neurons, and how their readouts become decisions and votes."""

from qtorch_perceptron.nn.heads.base import ClassWeight, Head
from qtorch_perceptron.nn.heads.conv_head import ConvHead
from qtorch_perceptron.nn.heads.evaluation import Evaluation
from qtorch_perceptron.nn.heads.pooled import PooledHead
from qtorch_perceptron.nn.heads.threshold import ThresholdHead
from qtorch_perceptron.nn.heads.vote_head import VoteHead
from qtorch_perceptron.nn.heads.voting import Votes, Voting

__all__ = [
    "ClassWeight",
    "ConvHead",
    "Evaluation",
    "Head",
    "PooledHead",
    "ThresholdHead",
    "VoteHead",
    "Votes",
    "Voting",
]
