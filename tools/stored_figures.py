"""The numbers of a lesson's figures. A stored output keeps them beside its PNG, for the course's static edition."""

import base64
import gzip
import json
from typing import Any

from permlab.lessons.display import EXPLORER, PLOTLY, TURNTABLE

KINDS = {
    EXPLORER: "explorer",
    TURNTABLE: "turntable",
    PLOTLY: "chart",
}
"""The kind of figure for each type of output. If an output has several of these, the first is kept."""
MOST_CHARACTERS = {"explorer": 150_000, "turntable": 150_000, "chart": 40_000}
"""A larger figure stays a picture, so that the notebooks stay small."""


def keep_numbers(output: dict[str, Any]) -> None:
    """Copy the numbers of a fresh output's figure to its metadata, compressed."""
    for mime, kind in KINDS.items():
        if numbers := output.get("data", {}).get(mime):
            packed = base64.b64encode(gzip.compress(json.dumps(numbers).encode(), mtime=0)).decode()
            if len(packed) <= MOST_CHARACTERS[kind]:
                output["metadata"]["permlab"] = {"kind": kind, "numbers": packed}
                return


def kept_numbers(output: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The kind and the numbers of a stored output's figure, if it has them."""
    kept = output.get("metadata", {}).get("permlab")
    return kept and (kept["kind"], json.loads(gzip.decompress(base64.b64decode(kept["numbers"]))))
