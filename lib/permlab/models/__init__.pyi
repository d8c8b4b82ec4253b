from .catalogue import MODELS as MODELS
from .declaration import Architecture as Architecture
from .layers import Shape as Shape
