from .inspection import FEW_STRENGTHS as FEW_STRENGTHS, quick_sweep as quick_sweep
from .reproduction import Reproduction as Reproduction, reproduce as reproduce, results_folder as results_folder
from .strength import StrengthSweep as StrengthSweep, sweep_strength as sweep_strength
