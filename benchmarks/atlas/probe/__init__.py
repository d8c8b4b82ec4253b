"""The direct probe: the comparisons that one would write by hand. It must import nothing from permlab.

Each kind of input is a class with two methods. `inputs()` is the batch as the model's owner passes it, and
`measure(model)` gives the largest relative change of the output for each kind of fault that applies.
"""
