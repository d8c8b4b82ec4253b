"""What the notebooks use to show figures and controls, and to check exercises. It needs the `notebooks` extra."""

from permlab.lessons.display import explore as explore, recorded as recorded, show as show
from permlab.lessons.exercises import check as check
from permlab.lessons.explorer import explore_permutohedron as explore_permutohedron
