from .batches import Batch as Batch, Graphs as Graphs, Model as Model, Sets as Sets, on_model_device as on_model_device
from .distance import align as align, orbit_distance as orbit_distance
from .groups import generated_group as generated_group
from .motion_groups import GROUPS as GROUPS, Group as Group, named_group as named_group
from .motions import Motion as Motion
from .orders import (
    MAX_ORDERS as MAX_ORDERS,
    all_orders as all_orders,
    random_orders as random_orders,
    shuffled as shuffled,
)
from .refinement import pooled_refinement as pooled_refinement, refine_colours as refine_colours
from .traversals import all_traversals as all_traversals, traverse as traverse
