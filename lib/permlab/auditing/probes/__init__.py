"""The changes that should leave an output alone, and the test of whether they do."""
