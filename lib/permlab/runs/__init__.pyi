from . import jobs as jobs, store as store
from .sweeps.grid import sweep_grid as sweep_grid
from .sweeps.planned import PlannedRun as PlannedRun
from .sweeps.running import SweepResult as SweepResult, Where as Where, run_sweep as run_sweep
from .sweeps.store import Outcome as Outcome, store_sweep as store_sweep, stored as stored
