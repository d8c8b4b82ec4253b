"""Models with a fault of rotation, reflection or translation, and their correct twins."""

from . import crystals, images, irreps, molecules, particles, point_clouds
from .pair import PAIRS

__all__ = ["PAIRS", "crystals", "images", "irreps", "molecules", "particles", "point_clouds"]
