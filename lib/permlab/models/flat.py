"""Networks that flatten a set or a graph into one vector, in the order given."""

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab.models.declaration import Architecture
from permlab.models.layers import PaddedLinear, Shape, Width, mlp
from permlab.pooling import IdentityPooling
from permlab.symmetry import Graphs

MAX_NODES = 1000


class MLP(nn.Module):
    """A perceptron on the elements in the order given. Nothing makes it invariant."""

    latent_layer = "readout.1"

    def __init__(self, shape: Shape, width: Width) -> None:
        super().__init__()
        self.pool = IdentityPooling()
        self.hidden = nn.Sequential(PaddedLinear(shape.largest * shape.features, width), nn.ReLU())
        self.readout = mlp(width, width, shape.outputs)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.readout(self.hidden(self.pool(x, mask)))


class GraphMLP(MLP):
    """A perceptron on a graph's node features and adjacency matrix, which are padded with zeros and flattened."""

    def __init__(self, shape: Shape, width: Width) -> None:
        if shape.largest > MAX_NODES:
            raise PermlabError(
                f"mlp has weights for each pair of nodes, and takes graphs of at most {MAX_NODES:,} nodes, "
                f"not {shape.largest:,}; choose another model"
            )
        super().__init__(shape, width)
        self.edges = PaddedLinear(shape.largest**2, width, bias=False)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:  # type: ignore[override]
        graphs = Graphs(x, adj, mask).trimmed().zeroed()
        # Entries are listed by their later node, so that those of a smaller graph come first and padding last.
        places = torch.arange(graphs.n, device=x.device)
        listed = torch.maximum(places[:, None], places).flatten().argsort(stable=True)
        linear, activation = self.hidden
        return self.readout(activation(linear(graphs.x.flatten(1)) + self.edges(graphs.adj.flatten(1)[:, listed])))


def flat_mlp(shape: Shape, width: Width) -> MLP:
    return (GraphMLP if shape.edges else MLP)(shape, width)


MODELS = {
    "mlp": Architecture(
        "A perceptron on the elements in the order given; for a graph, on its adjacency matrix too.",
        flat_mlp,
        {"width": 128},
        invariant=False,
        any_size=False,
        also=("graphs",),
    )
}
