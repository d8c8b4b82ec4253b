from .batches import Graphs as Graphs, Sets as Sets
from .distance import align as align, orbit_distance as orbit_distance
from .groups import generated_group as generated_group
from .orders import all_orders as all_orders, random_orders as random_orders
from .refinement import pooled_refinement as pooled_refinement, refine_colours as refine_colours
from .traversals import all_traversals as all_traversals, traverse as traverse
