"""What the notebooks use to show figures and controls. It needs the `notebooks` extra."""

from permlab.lessons.display import explore as explore
from permlab.lessons.display import show as show
