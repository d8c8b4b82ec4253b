from .catalogue import MODELS as MODELS
from .declaration import Architecture as Architecture
from .layers import Shape as Shape
from .predictor import ClassProbability as ClassProbability, Predictor as Predictor
