from . import strength as strength
from .reproduction import Reproduction as Reproduction, reproduce as reproduce, results_folder as results_folder
from .strength import StrengthSweep as StrengthSweep, quick_sweep as quick_sweep, sweep_strength as sweep_strength
