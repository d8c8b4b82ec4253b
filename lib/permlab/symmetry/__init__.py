"""Sets, graphs, and the geometry of their orders."""
