"""DeepSets (Zaheer et al., NeurIPS 2017)."""

from torch import Tensor, nn

from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Width, mlp
from permlab.pooling import SumPooling
from permlab.symmetry.batches import zero_padding


class DeepSets(nn.Module):
    r"""$f(X) = \rho(\sum_i \phi(x_i))$, invariant because a sum is."""

    latent_layer = "rho.1"

    def __init__(self, shape: Shape, width: Width) -> None:
        super().__init__()
        self.phi = mlp(shape.features, width, width, width)
        self.pool = SumPooling()
        self.rho = mlp(width, 2 * width, shape.outputs)
        self.scale = shape.usual_size**-0.5  # keeps the sum near unit size

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.rho(self.scale * self.pool(self.phi(zero_padding(x, mask)), mask))


MODELS = {
    "deepsets": Architecture("A network on each element, a sum, and a network on the sum.", DeepSets, {"width": 64})
}
