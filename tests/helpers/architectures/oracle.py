"""Direct float64 checks of each kind of fault. They use nothing of permlab but its two containers.

Each check builds concrete pairs of inputs on which a correct model agrees, and gives the pairs of answers.
"""

import copy

import torch
from torch.nn.functional import pad
from torch_geometric.data import Batch, Data

from architectures.examples import normal
from permlab import Graphs, Sets


def in_float64(model):
    """A copy in evaluation mode, with every cast inside it widened too."""
    model = copy.deepcopy(model).double().eval()
    for module in model.modules():
        if hasattr(module, "precision"):
            module.precision = torch.float64
    return model


def split(inputs):
    """One dictionary of tensors for each example."""
    if isinstance(inputs, Batch):
        examples = [graph.to_dict() for graph in inputs.to_data_list()]
    else:
        fields = vars(inputs) if isinstance(inputs, Sets | Graphs) else {"x": inputs}
        examples = [{k: v[i] for k, v in fields.items() if v is not None} for i in range(len(fields["x"]))]
    return [{k: v.double() if v.is_floating_point() else v for k, v in example.items()} for example in examples]


def size(example):
    return int(example["mask"].sum()) if "mask" in example else len(example["x"])


def answerer(model, output):
    """A function from a list of examples, run as one batch, to a list of answers without padding."""

    @torch.no_grad()
    def answers(examples):
        sizes = [size(example) for example in examples]
        if "edge_index" in examples[0]:
            out = model(Batch.from_data_list([Data(**example) for example in examples]))
            return out.split(sizes) if output == "equivariant" else out
        out = model(*(torch.stack([e[k] for e in examples]) for k in ("x", "adj", "mask") if k in examples[0]))
        return [rows[:n] for rows, n in zip(out, sizes, strict=True)] if output == "equivariant" else out

    return answers


def shuffles(n):
    """The reversal, and one seeded shuffle."""
    return torch.arange(n).flip(0), normal(n).argsort()


def relabelled(example, order):
    order = torch.cat([order, torch.arange(len(order), len(example["x"]))])
    moved = {k: example[k][order] for k in ("x", "pos") if k in example}
    if "adj" in example:
        moved["adj"] = example["adj"][order][:, order]
    if "edge_index" in example:
        moved["edge_index"] = order.argsort()[example["edge_index"]]
    return example | moved


def order_pairs(answers, examples, output):
    for example in examples:
        (before,) = answers([example])
        for order in shuffles(size(example)):
            yield before[order] if output == "equivariant" else before, answers([relabelled(example, order)])[0]


def tie_pairs(answers, examples, output):
    """Orders of an example with repeated rows, with its first feature shared, and with all but its last shared."""
    x = examples[0]["x"]
    tied = [x[torch.arange(len(x)) // 2]]
    if x.is_floating_point():
        tied += [torch.cat([x[:1, :k].expand(len(x), k), x[:, k:]], 1) for k in (1, x.shape[1] - 1)]
    return order_pairs(answers, [examples[0] | {"x": values} for values in tied], output)


def edge_order_pairs(answers, examples, output):
    for example in (e for e in examples if "edge_index" in e):
        for order in shuffles(example["edge_index"].shape[1]):
            moved = {"edge_index": example["edge_index"][:, order], "edge_attr": example["edge_attr"][order]}
            yield answers([example])[0], answers([example | moved])[0]


def padding_pairs(answers, examples, output):
    """Each example with no padding, and with three padded copies of the first example's rows."""
    for example in (e for e in examples if "mask" in e):
        n = size(example)
        bare = {k: v[:n, :n] if k == "adj" else v[:n] for k, v in example.items()}
        padded = {"x": torch.cat([bare["x"], examples[0]["x"][:3]]), "mask": torch.arange(n + 3) < n}
        if "adj" in bare:
            padded["adj"] = pad(bare["adj"], (0, 0) * (bare["adj"].ndim - 2) + (0, 3, 0, 3))
        yield answers([bare])[0], answers([padded])[0]


def batch_pairs(answers, examples, output):
    return zip(answers(examples), (answers([example])[0] for example in examples), strict=True)


def random_pairs(answers, examples, output):
    return zip(answers(examples), answers(examples), strict=True)


CHECKS = {
    "random": random_pairs,
    "order": order_pairs,
    "ties": tie_pairs,
    "edge-order": edge_order_pairs,
    "padding": padding_pairs,
    "batch": batch_pairs,
}


def gaps(model, inputs, output, scale=None):
    """For each kind, the largest difference within a pair, relative to the largest answer."""
    answers, examples, found = answerer(in_float64(model), output), split(inputs), {}
    for kind, check in CHECKS.items():
        pairs = [torch.stack(pair) for pair in check(answers, examples, output)]
        assert all(pair.isfinite().all() for pair in pairs), kind
        gap = max((float((a - b).abs().max()) for a, b in pairs), default=0.0)
        found[kind] = gap and gap / (scale or max(float(pair.abs().max()) for pair in pairs))
    return found
