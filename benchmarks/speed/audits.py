"""An audit of a real language model, by this version and by version 0.1.0: its time and its memory."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

NAME, RELEASE = "HuggingFaceTB/SmolLM2-135M", "a9bc82d"
PROMPTS = ["The dog bit the man in the park.", "Order matters.", "A set has no order."]
ROOT = Path(__file__).parents[2]


def _measure() -> dict[str, float]:
    """One audit in this process, by whichever permlab it imports."""
    import resource

    import psutil
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    import permlab

    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        model(**batch)
    memory, started = psutil.Process().memory_info().rss, time.process_time()
    report = permlab.audit(model, batch, ordered=True, progress=False)
    seconds, peak = time.process_time() - started, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert report.passed, report
    return {"seconds": seconds, "calls": report.calls, "copies": (peak - memory) / (8 * model.num_parameters())}


def _measured_by(library: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(library)}
    output = subprocess.run([sys.executable, "-P", __file__], env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(output.stdout)


def language_model() -> Iterator[dict[str, str]]:
    with TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE, "lib"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        results = {"0.1.0": _measured_by(Path(folder) / "lib"), "This one": _measured_by(ROOT / "lib")}
    for version, result in results.items():
        yield {
            "Version": version,
            "Time": f"{result['seconds']:.3g} s",
            "Share of the time of 0.1.0": f"{result['seconds'] / results['0.1.0']['seconds']:.2f}",
            "Calls": f"{result['calls']}",
            "Further memory, in float64 copies of the weights": f"{result['copies']:.2f}",
        }


if __name__ == "__main__":
    print(json.dumps(_measure()))
