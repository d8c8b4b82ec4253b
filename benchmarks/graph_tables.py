"""The table of docs/measured.md on the graphs that refinement and some networks tell apart."""

import time
from collections.abc import Iterator

import torch
from torch_geometric.nn import GIN

from permlab import expressivity
from permlab.separation.networks import LAYERS, WIDTH, RandomGIN

SUITES = ("molecules", "csl", "sr25", "graph8c/hard", "brec")


def expressivity_suites() -> Iterator[dict[str, object]]:
    """Pairs of graphs that are told apart

    The counts of colour refinement are exact. It is pooled over every placement of 1 or 2 ids. The networks are
    untrained, with 6 layers of width 8, at seed 0, and `expressivity` counts their pairs with its defaults. GIN is
    PyG's, and the RP-GINs use tanh. One is averaged exactly over the placements of one id. The other gives node i the
    id i modulo 10, and is tested on 128 sampled orders, so its counts are lower bounds for its exact average. The
    seconds are those of one core for GIN's column and the three of refinement together.
    """
    torch.manual_seed(0)
    gin, relational = GIN(1, WIDTH, LAYERS), {"RP-GIN, 1 id": RandomGIN("one"), "RP-GIN, sampled": RandomGIN("modulo")}
    for suite in SUITES:
        start = time.process_time()
        plain = expressivity(gin, suite).table
        seconds = time.process_time() - start
        others = {name: expressivity(model, suite, ids=0).table for name, model in relational.items()}
        for place, row in enumerate(plain):
            is_whole = row["part"] in ("all", suite)
            yield {
                "Suite": f"`{suite}`" if is_whole else f"`{suite}/{row['part']}`",
                **{name.capitalize(): row[name] for name in ("pairs", "refinement", "with 1 id", "with 2 ids")},
                "GIN": row["the model"],
                **{name: table[place]["the model"] for name, table in others.items()},
                "Seconds": f"{seconds:.1f}" if is_whole else "",
            }


TABLES = (expressivity_suites,)
