"""Which graphs a model can tell apart.

| Module | Job |
|---|---|
| `interface` | `expressivity`, which puts the others together |
| `encoding` | A networkx graph in the form that the model reads |
| `sampling` | The model's outputs on relabelled copies of graphs |
| `decisions` | Whether two graphs' outputs differ by more than rounding and chance |
| `result` | `Expressivity`, with its table and its words |
| `networks` | Untrained networks to compare with |
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
