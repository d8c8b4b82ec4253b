"""A user's own `nn.Module` in the place of a model of the catalogue."""

from permlab.models.own.module import OWN_MODULE, Builder, OwnModule, OwnNetwork

__all__ = ["OWN_MODULE", "Builder", "OwnModule", "OwnNetwork"]
