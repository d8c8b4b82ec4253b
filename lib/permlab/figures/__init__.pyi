from .board import columns_figure as columns_figure
from .curves import metric_figure as metric_figure
from .lipschitz import (
    closing_figure as closing_figure,
    distances_figure as distances_figure,
    pair_figure as pair_figure,
)
from .orbit import orbit_figure as orbit_figure, swap_figure as swap_figure
from .permutohedron import Panel as Panel, permutohedron_figure as permutohedron_figure
from .plots import (
    bars as bars,
    beside as beside,
    dots as dots,
    heat as heat,
    histogram as histogram,
    lines as lines,
    network as network,
)
from .prompts import (
    answers_figure as answers_figure,
    curve_figure as curve_figure,
    position_figure as position_figure,
    reply_figure as reply_figure,
)
from .rotations import orientations_figure as orientations_figure, turned_figure as turned_figure
from .theme import CONFIG as CONFIG, GREY as GREY, figure as figure, segments as segments
from .universality import universality_figure as universality_figure
