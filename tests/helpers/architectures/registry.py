"""Small versions of real architectures, each with the verdict that an audit should reach.

The verdicts are model-labelled from the audit's specification, without sight of its code, and `oracle` checks them.
When the audit disagrees with one, mend the audit for that whole kind of fault.
"""

from architectures import dense_graphs, latents, message_passing, numerics, point_clouds, transformers

FAMILIES = point_clouds, transformers, latents, numerics, dense_graphs, message_passing
CASES = [case for family in FAMILIES for case in family.CASES]
FAULTY = [case for case in CASES if case.faults]
CORRECT = [case for case in CASES if not case.faults]
