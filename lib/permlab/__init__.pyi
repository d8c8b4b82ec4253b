from ._core.errors import PermlabError as PermlabError
from ._core.locations import bundled as bundled
from ._core.options import Option as Option
from .auditing.interface import (
    assert_equivariant as assert_equivariant,
    assert_invariant as assert_invariant,
    audit as audit,
)
from .auditing.repairs import repair as repair
from .birkhoff.decomposition import decompose as decompose
from .birkhoff.gradient import projected_gradient as projected_gradient
from .birkhoff.latent import noisy_latent as noisy_latent
from .birkhoff.penalty import Birkhoff as Birkhoff
from .birkhoff.polytope import center_step as center_step, segment_step as segment_step, tangent as tangent
from .birkhoff.schemes import soft_permutations as soft_permutations
from .birkhoff.tangents import tangent_prop as tangent_prop
from .calling.declarations import (
    Image as Image,
    Index as Index,
    Irreps as Irreps,
    Lengths as Lengths,
    Mask as Mask,
    Points as Points,
    Vectors as Vectors,
)
from .datasets.csl import csl_graph as csl_graph, csl_isomorphic as csl_isomorphic
from .diagnosis.landscape import landscape as landscape
from .diagnosis.layer_output import LayerOutput as LayerOutput
from .diagnosis.lists.debiasing import pride as pride
from .diagnosis.lists.effect import order_effect as order_effect
from .diagnosis.lists.free import order_free as order_free
from .diagnosis.lists.result import load_order_effect as load_order_effect
from .diagnosis.orientations import orientations as orientations
from .diagnosis.sensitivity import sensitivity as sensitivity
from .diagnosis.variance import encoding_variance as encoding_variance, orbit_variance as orbit_variance
from .experiments.reproduction import reproduce as reproduce
from .experiments.strength import sweep_strength as sweep_strength
from .language.chat import ChatModel as ChatModel
from .language.questions import read_questions as read_questions
from .language.reader import ParallelReader as ParallelReader
from .language.scorer import OptionScorer as OptionScorer
from .pooling.aggregation import PoolingAggregation as PoolingAggregation
from .pooling.extensions import (
    equivariant_janossy as equivariant_janossy,
    group_average as group_average,
    separate_janossy as separate_janossy,
)
from .pooling.frames import FramePooling as FramePooling
from .pooling.janossy import (
    JanossyPooling as JanossyPooling,
    RelationalPooling as RelationalPooling,
    janossy as janossy,
)
from .pooling.quantiles import QuantilePooling as QuantilePooling
from .runs.sweeps.grid import sweep_grid as sweep_grid
from .runs.sweeps.running import run_sweep as run_sweep
from .separation.interface import expressivity as expressivity
from .sharing.interface import share as share
from .sorting.any_embedding import search_ratio as search_ratio
from .sorting.decoding import admissibility as admissibility, decode as decode
from .sorting.design import design_key as design_key
from .sorting.distortion.measure import distortion as distortion
from .sorting.embedding import sort_embedding as sort_embedding
from .sorting.keys import (
    fan as fan,
    full_spark as full_spark,
    identity_and_ones as identity_and_ones,
    random_key as random_key,
)
from .sorting.lipschitz import lipschitz as lipschitz
from .sorting.proof.certificate import load_certificate as load_certificate
from .sorting.proof.checker import check_certificate as check_certificate
from .sorting.proof.prover import prove_lower_bound as prove_lower_bound
from .sorting.ratios import sample_ratios as sample_ratios
from .sorting.reduction import random_reduction as random_reduction
from .sorting.universality import universality as universality
from .symmetry.batches import Graphs as Graphs, Sets as Sets
from .symmetry.distance import orbit_distance as orbit_distance
from .symmetry.groups import generated_group as generated_group
from .symmetry.orders import all_orders as all_orders, random_orders as random_orders, shuffled as shuffled
from .symmetry.permutohedron import permutohedron as permutohedron
from .symmetry.refinement import refine_colours as refine_colours
from .symmetry.transport import wasserstein_distance as wasserstein_distance
from .symmetry.traversals import all_traversals as all_traversals, traverse as traverse
from .training.loop import train as train
from .training.many import train_many as train_many
from .training.run import Run as Run, load_run as load_run
from .userdata.reading import read_data as read_data
from .watching.interface import watch as watch

__version__: str
