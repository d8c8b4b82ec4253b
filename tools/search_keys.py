"""Repeat the long exact searches for universal keys, and rewrite data/key-searches.json. They take some minutes."""

import json

from permlab._core import bundled
from permlab.experiments.universal_keys import LONG_SEARCHES, long_search

if __name__ == "__main__":
    results = []
    for search in LONG_SEARCHES:
        results.append(long_search(*search))
        print(results[-1], flush=True)
        (bundled("data") / "key-searches.json").write_text(json.dumps(results, indent=1) + "\n")
