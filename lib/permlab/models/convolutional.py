"""A convolutional network, which reads a set as a sequence."""

from torch import Tensor, nn

from permlab.models.declaration import Architecture
from permlab.models.layers import Readout, Shape, Sharpness, Width, readout_layers, tanh_lift
from permlab.symmetry.batches import pack, zero_padding


class CNN(nn.Module):
    """Two convolutions of length 3, and a scaled sum. Each term sees five consecutive elements, so order matters."""

    latent_layer = "readout.1"

    def __init__(self, shape: Shape, width: Width, readout: Readout = "mlp", sharpness: Sharpness = 1.0) -> None:
        super().__init__()
        self.lift = tanh_lift(shape.features, width, sharpness)
        self.convolutions = nn.ModuleList(nn.Conv1d(width, width, 3, padding=1) for _ in range(2))
        self.readout = readout_layers(readout, width, shape.outputs)
        self.scale = 1 / shape.usual_size

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        real = None if mask is None else pack(mask[..., None], mask)[..., 0]
        h = zero_padding(self.lift(pack(x, mask)), real)
        for convolution in self.convolutions:
            h = zero_padding(h + nn.functional.silu(convolution(h.mT).mT), real)
        return self.readout(self.scale * h.sum(1))


MODELS = {
    "cnn": Architecture(
        "Convolutions along the sequence and a mean, trained on shuffled inputs (π-SGD).",
        CNN,
        {"width": 48, "pi_sgd": True, "readout": "mlp", "sharpness": 1.0},
        invariant=False,
    )
}
