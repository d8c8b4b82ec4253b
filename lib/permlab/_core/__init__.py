"""Helpers that every layer uses, and that hold none of the subject."""
