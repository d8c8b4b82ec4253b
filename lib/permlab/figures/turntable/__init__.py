"""The interactive picture of points that the user turns. Python computes its numbers, and a script draws them.

The browser gets the outputs at every rotation of a grid at once, so a drag needs no answer from Python. A drag moves
from one of those rotations to the next, and no number in the picture is interpolated.
`orientations_figure` and `turned_figure` are the still pictures of the same data.
"""

from permlab.figures.turntable.data import source, turntable_data

__all__ = ["source", "turntable_data"]
