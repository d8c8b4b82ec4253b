"""From a difference in the output to its smallest witness, its layer and its remedy."""
