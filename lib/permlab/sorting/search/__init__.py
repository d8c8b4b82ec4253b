"""The search for the pair of sets that a sorting embedding brings closest together.

The ratio of a pair is the distance between its two embeddings, divided by its orbit distance. The search minimises this
ratio, which has many narrow local minima. Pairs are held in one tensor of shape `(..., 2, n, d)`.

Begin with `worst_pair`, which runs the search. `starts`, `cubes`, `beam` and `enumeration` propose pairs to start from.
`polish` improves single pairs, and `population` keeps and mutates the best ones. `padding` changes the size of a pair.
"""
