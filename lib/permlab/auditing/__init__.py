"""The audit: does a model depend on something that it should not, and where? docs/audit.md is the guide.

| Part | Job |
|---|---|
| `interface`, `procedure`, `report` | The public functions, the steps of an audit, and its result |
| `probes` | What to compare, with one file for each symmetry, and telling a fault from rounding |
| `runtime` | Running any callable in float64, within a budget, and leaving it untouched |
| `explain` | The smallest witness, the layer at fault, and the advice |
| `repairs`, `wrappers` | Making a model invariant |
| `gallery`, `own_model` | Faulty models to learn from, and the user's own model on the dashboard |

`permlab.symmetry.structure` takes the user's inputs apart, and reads the model's outputs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
