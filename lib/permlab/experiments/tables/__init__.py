"""The published tables, declared as data. Tables of one experiment share a file. `declaration` has the vocabulary."""
