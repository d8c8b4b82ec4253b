"""What a task asks of a network's outputs: a number, a class, or several yes-or-no labels."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, l1_loss

UNIT_EXAMPLES = 5000
"""Means and deviations are taken from this many training examples."""


class Units(NamedTuple):
    """A network reads `(x - input_mean) / input_scale`, and a score is `output * target_scale + target_mean`."""

    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_scale: Tensor
    training_mean: Tensor
    """`target_mean` as it suits the training data. The two differ where that data favours positive labels."""

    @classmethod
    def stacked(cls, units: "list[Units]") -> "Units":
        """The units of several models, each with a new first axis."""
        return cls(*map(torch.stack, zip(*units, strict=True)))

    def with_raw_target(self) -> "Units":
        """The same inputs, and outputs that are already in the target's own units."""
        return self._replace(target_mean=torch.zeros(1), target_scale=torch.ones(1), training_mean=torch.zeros(1))


def log_odds(labels: Tensor) -> Tensor:
    """For `(examples, labels)` zeros, ones and NaN: the logarithm of each label's ratio of ones to zeros.

    Both counts start at 1, so the result is finite.
    """
    return (((labels == 1).sum(0) + 1) / ((labels == 0).sum(0) + 1)).log()


class Objective:
    def target_units(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """`target_mean` and `target_scale`, from the training targets."""
        return torch.zeros(1), torch.ones(1)

    def loss(self, outputs: Tensor, targets: Tensor, units: Units) -> Tensor:
        """The mean loss of the network's own `(batch, outputs)` outputs."""
        raise NotImplementedError

    def prediction(self, scores: Tensor) -> Tensor:
        """The predicted number, or the probability of each class or label."""
        return scores

    def decide(self, scores: Tensor) -> Tensor:
        """The answers that the task's metric compares with the targets."""
        return self.prediction(scores)


class Regression(Objective):
    """One number, learned in standard deviations of the target with the L1 loss."""

    def target_units(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        if not targets.is_floating_point():
            return super().target_units(targets)
        deviation, mean = torch.std_mean(targets[:UNIT_EXAMPLES, None], dim=0)
        return mean, deviation

    def loss(self, outputs: Tensor, targets: Tensor, units: Units) -> Tensor:
        return l1_loss(outputs[:, 0], (targets - units.target_mean) / units.target_scale)


class Classification(Objective):
    """One class, learned with the cross-entropy loss."""

    def loss(self, outputs: Tensor, targets: Tensor, units: Units) -> Tensor:
        return cross_entropy(outputs, targets)

    def prediction(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)

    def decide(self, scores: Tensor) -> Tensor:
        return scores.argmax(-1)


@dataclass(frozen=True)
class MultiLabel(Objective):
    """Several yes-or-no labels, where NaN marks a label that was not measured.

    In the loss, a positive label is weighted by the square root of the ratio of negatives to positives. `target_mean`
    corrects the scores for that weight, so that they are the logits of probabilities.
    """

    answers_are_probabilities: bool

    def target_units(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        return log_odds(targets) / 2, torch.ones(1)

    def loss(self, outputs: Tensor, targets: Tensor, units: Units) -> Tensor:
        measured, weights = (~targets.isnan()).to(outputs.dtype), (-units.training_mean).exp()
        total = binary_cross_entropy_with_logits(
            outputs, targets.nan_to_num(), measured, reduction="sum", pos_weight=weights
        )
        return total / measured.sum().clamp_min(1)

    def prediction(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def decide(self, scores: Tensor) -> Tensor:
        return self.prediction(scores) if self.answers_are_probabilities else (scores > 0).long()
