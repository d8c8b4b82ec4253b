"""One example as text that a person can edit, and back. Nodes are counted from 1 there."""

import torch

from permlab._core import PermlabError
from permlab._core.parsing import format_matrix, parse_matrix, parse_numbers
from permlab.symmetry import Batch, Graphs, Sets


def format_example(example: Batch) -> str:
    """Plain numbers on one line, points one to a line, or a graph's edges one to a line."""
    example = example.trimmed()
    if isinstance(example, Graphs):
        return format_matrix((example.adj[0].triu().nonzero() + 1).tolist())
    return format_matrix((example.x[0].T if example.x.shape[-1] == 1 else example.x[0]).tolist())


def parse_example(text: str, like: Batch) -> Batch:
    """Read an example of the same kind as `like`. A graph keeps the nodes of `like`, and takes new edges."""
    like = like.trimmed()
    features = like.x.shape[-1]
    if isinstance(like, Graphs):
        return Graphs(like.x, _adjacency(text, like.n)[None])
    if features == 1:
        return Sets(torch.tensor(parse_numbers(text)).view(1, -1, 1))
    points = torch.tensor(parse_matrix(text, "the input"))
    if points.shape[1] != features:
        raise PermlabError(f"the input has {points.shape[1]} numbers on a line; write each point's {features} on one")
    return Sets(points[None])


def _adjacency(text: str, n: int) -> torch.Tensor:
    adjacency = torch.zeros(n, n)
    for edge in parse_matrix(text, "the list of edges") if text.strip() else []:
        if len(edge) != 2 or not all(end.is_integer() and 1 <= end <= n for end in edge):
            raise PermlabError(f"{format_matrix([edge])!r} is no edge; write two nodes from 1 to {n} on each line")
        i, j = (int(end) - 1 for end in edge)
        adjacency[i, j] = adjacency[j, i] = 1
    return adjacency
