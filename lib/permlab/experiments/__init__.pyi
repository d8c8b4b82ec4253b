from .reproduction import Reproduction as Reproduction, reproduce as reproduce
from .strength import StrengthSweep as StrengthSweep, sweep_strength as sweep_strength
