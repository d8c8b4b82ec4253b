"""Running any callable in float64, and leaving it as it was."""
