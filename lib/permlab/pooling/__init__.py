"""Poolings. Each module maps sets `(..., n, d)` to vectors through `forward(x, mask=None)`."""
