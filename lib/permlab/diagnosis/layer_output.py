"""A hidden layer as a model of its own, so that every diagnosis can look at it."""

from torch import Tensor, nn

from permlab._core.layers import layer_name, layer_output


class LayerOutput(nn.Module):
    """A model cut off at one of its layers, such as `LayerOutput(run.model.network, "latent")`."""

    def __init__(self, model: nn.Module, layer: str = "latent") -> None:
        super().__init__()
        self.model, self.layer = model, layer_name(model, layer)

    def forward(self, *inputs: Tensor | None) -> Tensor:
        return layer_output(self.model, self.layer, lambda: self.model(*inputs))[1]
