from .sweeps.grid import sweep_grid as sweep_grid
from .sweeps.running import SweepResult as SweepResult, run_sweep as run_sweep
