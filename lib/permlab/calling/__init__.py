"""A model as its owner calls it: its inputs and outputs in any layout, its array library, and its state.

| Module | Job |
|---|---|
| `subject` | `Subject`, through which everything calls a user's model |
| `styles` | The search for a way to call a model, which the audit and the diagnoses share |
| `arrays` | Arguments in the array library that the model is written for |
| `padding`, `padding_trials` | How a model takes the padding of `Sets` and `Graphs`; finding that by experiment |
| `reordering` | Reordering a whole batch and its outputs in one step, with gradients |
| `dense` | Other forms of a data set as `Sets` or `Graphs`, for training |
| `isolation` | One pass with gradients that leaves nothing behind in the model |
| `sandbox`, `snapshot` | Changing a model for a while; saving and restoring its attributes |
| `discovery`, `outer_state` | The modules behind a function; what its code can change outside them |
| `declarations` | `Mask`, `Index`, `Points` and the like, which users write in `axes` and `returns` |
| `actions` | How a rotation, a reflection or a translation acts on a declared tensor |
| `coordinates`, `turning` | Which inputs turn with a `group`, by their names; which outputs do, by experiment |
| `schema`, `example` | The axes and tensors that the examples have in common; one example, and its rearrangements |
| `structure`, `kinds` | `Structure`, which takes inputs apart and joins them again; one file for each kind of input |
| `arguments`, `forms` | The arguments by name; one of them as tensors: an array, a table, or a list of entries |
| `unmasked`, `runs`, `ends` | Padding without a mask; whether a run of one value is padding; padding without a run |
| `documents` | Documents that are packed into one row |
| `clues`, `guessing`, `offers` | What one tensor suggests; the axes of inputs without `axes`; other readings |
| `outputs`, `returns` | Each example's part of the outputs; the axes of outputs that come without `returns` |
| `pointers` | Which of those outputs hold positions of elements |
| `trees`, `packing` | Nested tuples and mappings; examples that follow each other along one axis |
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
