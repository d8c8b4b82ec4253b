"""The output of a layer, safe from a following layer that works in place."""

from torch import Tensor


class Kept:
    """A tensor with a copy of it.

    The copy is used only where it is needed, because it changes the order in which gradients are added, and so
    their rounding.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._origin, self.copy = tensor, tensor.grad_fn, tensor.clone()

    @property
    def value(self) -> Tensor:
        """The tensor itself if autograd shows that it is unchanged, and otherwise the copy."""
        return self._tensor if self._origin is not None and self._tensor.grad_fn is self._origin else self.copy
