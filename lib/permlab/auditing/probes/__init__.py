"""Making examples for trials, running the trials, and telling a fault from rounding."""
