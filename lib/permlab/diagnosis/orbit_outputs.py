"""What the results of `sensitivity` have in common, for orders and for motions."""

from torch import Tensor


class OrbitOutputs:
    """The outputs for one input over its orbit. A subclass declares these fields, and says what they hold."""

    given: Tensor
    outputs: Tensor
    exact: bool
    worst_output: Tensor

    @property
    def variance(self) -> float:
        """The orbit variance, or an unbiased estimate of it."""
        return float(self.outputs.double().var(0, correction=0 if self.exact else 1).sum())

    @property
    def worst_change(self) -> float:
        """The Euclidean distance between `worst_output` and `given`."""
        return float((self.worst_output.double() - self.given).norm())
