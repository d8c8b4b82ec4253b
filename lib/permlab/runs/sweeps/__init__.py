"""Sweeps: lists of independent runs, each stored as it ends. docs/sweeps.md is the guide."""
