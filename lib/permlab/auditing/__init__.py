"""The audit: does a model depend on something that it should not, and where? docs/audit.md is the guide.

| Part | Job |
|---|---|
| `interface`, `procedure`, `report` | The public functions, the steps of an audit, and its result |
| `symmetry`, `symmetries` | What a symmetry is; one file for each |
| `reordering`, `moving` | What the symmetries that reorder share, and those that turn or shift |
| `probes` | Making new examples, running trials, and telling a fault from rounding |
| `runtime` | Running any callable in float64, within a budget, and leaving it untouched |
| `explain` | The smallest witness, the layer at fault, and the advice |
| `repairs`, `wrapper` | Making a model invariant |
| `gallery`, `own_model` | Faulty models to learn from, and the user's own model on the dashboard |

`permlab.calling` takes the user's inputs apart, calls the model, and reads its outputs.

The code uses these terms:

| Term | Meaning |
|---|---|
| subject | The model under audit, with the way in which it is called |
| trial | Two batches on which each example should get the same output, such as a set in two orders |
| probe | All trials of one kind, such as those that reorder or those that change the padding |
| effect | A difference between the two outputs of a trial |
| fault | An effect that is neither a rounding error nor intended noise |
| floor | The relative difference below which a change is ignored |
| witness | The smallest trial found that shows a fault |
| work | The cost of a call, counted in computed entries of tensors |
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
