"""A hidden layer as a model of its own, so that every diagnosis can look at it."""

from torch import Tensor, nn

from permlab._core.layers import layer_name, layer_output


class LayerOutput(nn.Module):
    """A model that returns the output of one layer of another model, so that any diagnosis can measure that layer.

    Args:
        model: The whole network.
        layer: The name of the layer, as in `model.named_modules()`. `latent` takes the model's `latent_layer`.

    >>> import torch
    >>> network = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1))
    >>> LayerOutput(network, "1")(torch.ones(5, 3)).shape
    torch.Size([5, 8])
    """

    def __init__(self, model: nn.Module, layer: str = "latent") -> None:
        super().__init__()
        self.model, self.layer = model, layer_name(model, layer)

    def forward(self, *inputs: Tensor | None) -> Tensor:
        """Call the whole model on the inputs, and return the layer's output."""
        return layer_output(self.model, self.layer, lambda: self.model(*inputs))[1]
