from .explain.advice import Remedy as Remedy
from .explain.agreement import Agreement as Agreement
from .explain.witness import Witness as Witness
from .interface import assert_equivariant as assert_equivariant, assert_invariant as assert_invariant, audit as audit
from .own_model import OwnModel as OwnModel, load_model as load_model
from .probes.trials import Plan as Plan, Trial as Trial
from .repairs import repair as repair
from .report import Coverage as Coverage, Finding as Finding, Report as Report
from .symmetry import Symmetry as Symmetry
