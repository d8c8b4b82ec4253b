"""Faulty models and their mended twins, with inputs in the form in which their owners call them."""

from . import graphs, language, losses, point_clouds, ranking, speech, tables
from .pair import PAIRS

__all__ = ["PAIRS", "graphs", "language", "losses", "point_clouds", "ranking", "speech", "tables"]
