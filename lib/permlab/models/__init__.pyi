from .catalogue import MODELS as MODELS, Architecture as Architecture
from .layers import Shape as Shape
