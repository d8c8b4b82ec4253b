from .interface import expressivity as expressivity, expressivity_of as expressivity_of
from .result import Counts as Counts, Expressivity as Expressivity
