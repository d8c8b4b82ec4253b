"""Experiments that take many runs: sweeps, and the published figures and tables."""
