"""A model's weights as the content of a safetensors file, and back."""

import safetensors.torch
from torch import nn


def weights_of(model: nn.Module) -> bytes:
    # Copies, since safetensors refuses tensors that share their memory, as tied weights do.
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    return safetensors.torch.save(tensors)


def load_weights(model: nn.Module, content: bytes) -> None:
    model.load_state_dict(safetensors.torch.load(content))


def copy_weights(source: nn.Module, target: nn.Module) -> None:
    target.load_state_dict(source.state_dict())
