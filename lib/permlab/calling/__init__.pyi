from .actions import transformed as transformed
from .declarations import (
    BATCH as BATCH,
    IGNORED as IGNORED,
    OTHER as OTHER,
    Geometric as Geometric,
    Image as Image,
    Index as Index,
    Irreps as Irreps,
    Lengths as Lengths,
    Mask as Mask,
    Points as Points,
    Spec as Spec,
    Vectors as Vectors,
    is_data as is_data,
    names_of as names_of,
    written as written,
)
from .example import Example as Example, Examples as Examples, positions as positions
from .kinds import is_plain_batch as is_plain_batch, read_inputs as read_inputs
from .outputs import (
    Leaves as Leaves,
    Outputs as Outputs,
    Unreadable as Unreadable,
    as_real as as_real,
    leaves_of as leaves_of,
    named_leaves as named_leaves,
)
from .returns import OUTPUTS as OUTPUTS, find_outputs as find_outputs
from .schema import Axis as Axis, Field as Field, Schema as Schema
from .structure import Options as Options, Structure as Structure
from .subject import Declared as Declared, Subject as Subject
from .trees import nested as nested
from .turning import spread_of as spread_of
