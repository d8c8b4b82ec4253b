"""What training on a user's file needs besides the file: a budget, and a copy that other processes can read."""

from typing import Any

from permlab._core.errors import PermlabError
from permlab._core.files import write_atomically
from permlab.userdata.data import Outline
from permlab.userdata.task import OwnTask

MAX_FLAT_NODES = 1000
_EPOCHS, _PAIRS_IN_A_BATCH = 80, 2**22


def own_recipe(outline: Outline, model: str) -> dict[str, Any]:
    """A budget from the sizes alone: about 80 epochs, in batches whose attention or adjacency fits in memory."""
    if model == "mlp" and outline.kind == "graphs" and outline.largest > MAX_FLAT_NODES:
        raise PermlabError(
            f"mlp has weights for each pair of nodes, and takes graphs of at most {MAX_FLAT_NODES:,} nodes, "
            f"not {outline.largest:,}; choose another model"
        )
    size, least, most = (64, 400, 1500) if outline.kind == "sets" else (32, 200, 600)
    size = max(2, min(size, _PAIRS_IN_A_BATCH // outline.largest**2))
    steps = max(least, min(most, round(_EPOCHS * 0.6 * outline.count / size / 100) * 100))
    return {"steps": steps, "batch_size": size, "learning_rate": 0.005}


def keep_copy(task: OwnTask) -> None:
    """Write the examples where background jobs and the dashboard's pages look for them."""
    path = task.copy_path
    if task.data is None:
        return
    try:
        content = task.data.to_bytes()
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
    except OSError as error:
        raise PermlabError(
            f"cannot keep the data in {path.parent} ({error.strerror}); set PERMLAB_HOME to a folder you can write to"
        ) from error
