from .catalogue import MODELS as MODELS
from .declaration import Architecture as Architecture
from .forces import WithForces as WithForces
from .layers import Shape as Shape
from .predictor import ClassProbability as ClassProbability, Predictor as Predictor
