"""TangentProp: a penalty on the slope of a model's output along the generators of a group."""

from torch import Tensor

from permlab._core import PermlabError
from permlab.birkhoff.slopes import slopes_along


def squared_slopes(outputs: Tensor, amounts: Tensor, separate: bool = False) -> Tensor:
    """The sum of the squares of `slopes_along`. A model that autograd cannot follow twice is refused."""
    try:
        slopes = slopes_along(outputs, amounts, separate)
    except NotImplementedError as error:
        raise PermlabError(
            f"TangentProp needs second derivatives, but {str(error).rstrip('.')}; write that step with plainer "
            "operations, such as the norm of a difference for torch.cdist, or train with random rotations"
        ) from error
    if slopes is None:
        raise PermlabError(
            "no gradient leads from the points to the output, so TangentProp would always be zero; "
            "do not detach the points, or train with random rotations"
        )
    total = slopes.square().sum().to(outputs)
    if not total.isfinite() and outputs.isfinite().all():
        raise PermlabError(
            "the model's derivative is NaN or infinite, as that of a square root is at a distance of 0; "
            "add a small number under the root, or train with random rotations"
        )
    return total
