"""An audit of a real language model, by this version and by version 0.1.0: its time and its memory."""

import time
from collections.abc import Iterator
from operator import itemgetter

from speed.versions import both_versions, serve

NAME, ROUNDS = "HuggingFaceTB/SmolLM2-135M", 5
PROMPTS = ["The dog bit the man in the park.", "Order matters.", "A set has no order."]


def _measure(name: str) -> dict[str, float]:
    """One audit in this process, by whichever permlab it imports."""
    import resource

    import psutil
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    import permlab

    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        model(**batch)
    memory, started = psutil.Process().memory_info().rss, time.process_time()
    report = permlab.audit(model, batch, ordered=True, progress=False)
    seconds, peak = time.process_time() - started, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert report.passed, report
    return {"seconds": seconds, "calls": report.calls, "copies": (peak - memory) / (8 * model.num_parameters())}


def language_model() -> Iterator[dict[str, str]]:
    rounds = []
    for _ in range(ROUNDS):  # Only a new process can measure its peak of memory.
        with both_versions(__name__) as versions:
            rounds.append({name: ask(NAME) for name, ask in versions.items()})
    results = {
        name: sorted((each[name] for each in rounds), key=itemgetter("seconds"))[ROUNDS // 2] for name in versions
    }
    for version, result in results.items():
        yield {
            "Version": version,
            "Time": f"{result['seconds']:.3g} s",
            "Share of the time of 0.1.0": f"{result['seconds'] / results['0.1.0']['seconds']:.2f}",
            "Calls": f"{result['calls']}",
            "Further memory, in float64 copies of the weights": f"{result['copies']:.2f}",
        }


if __name__ == "__main__":
    serve(_measure)
