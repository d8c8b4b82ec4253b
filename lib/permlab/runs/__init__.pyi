from . import jobs as jobs, store as store
from .archives import export_run as export_run, import_run as import_run
from .managing import delete_run as delete_run, rename_run as rename_run
from .sweeps.grid import sweep_grid as sweep_grid
from .sweeps.planned import PlannedRun as PlannedRun
from .sweeps.running import SweepResult as SweepResult, Where as Where, run_sweep as run_sweep
from .sweeps.store import (
    Outcome as Outcome,
    runs_by_sweep as runs_by_sweep,
    store_sweep as store_sweep,
)
