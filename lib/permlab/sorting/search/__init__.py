"""The search for the pair of sets that a sorting embedding brings closest together."""
