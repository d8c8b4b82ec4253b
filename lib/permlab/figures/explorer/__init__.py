"""The interactive permutohedron of the dashboard and the lessons. Python computes its numbers, and a script draws them.

The browser gets every vertex, tangent and snapshot at once, so its controls need no answer from Python.
`permutohedron_figure` is the still picture of the same data, for files and reports.
"""

from permlab.figures.explorer.data import Frame, explorer_data, frame_data, geometry, source, vertex_frame

__all__ = ["Frame", "explorer_data", "frame_data", "geometry", "source", "vertex_frame"]
