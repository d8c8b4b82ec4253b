from .decomposition import decompose as decompose
from .gradient import projected_gradient as projected_gradient
from .latent import noisy_latent as noisy_latent
from .penalty import Birkhoff as Birkhoff, parse_penalty as parse_penalty
from .polytope import center_step as center_step, segment_step as segment_step, tangent as tangent
from .schemes import soft_permutations as soft_permutations
from .tangents import tangent_prop as tangent_prop
