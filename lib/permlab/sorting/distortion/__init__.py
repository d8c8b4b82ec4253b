"""How much a key or any pooling distorts the distances between a user's own sets.

Begin with `measure`, which holds the function `distortion`. `ruler` computes the two distances of a pair. `search`
looks for more extreme pairs, `collision` decides whether two outputs are really equal, and `result` puts it in words.
"""
