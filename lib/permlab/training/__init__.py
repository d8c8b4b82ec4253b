"""Training, stored runs and background jobs."""
