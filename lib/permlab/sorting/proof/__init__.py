"""Proving a lower Lipschitz constant by branch and bound, and checking the proof. See docs/mathematics.md."""
