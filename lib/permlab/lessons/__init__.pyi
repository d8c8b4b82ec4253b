from .display import explore as explore, recorded as recorded, show as show
from .exercises import check as check
from .explorer import explore_answers as explore_answers, explore_permutohedron as explore_permutohedron
from .turntable import explore_rotations as explore_rotations
