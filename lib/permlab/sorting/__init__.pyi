from .any_embedding import search_ratio as search_ratio
from .decoding import admissibility as admissibility, decode as decode
from .design import design_key as design_key
from .embedding import sort_embedding as sort_embedding
from .keys import (
    fan as fan,
    full_spark as full_spark,
    identity_and_ones as identity_and_ones,
    parse_key as parse_key,
    random_key as random_key,
)
from .proof.certificate import Certificate as Certificate, load_certificate as load_certificate
from .proof.checker import check_certificate as check_certificate
from .proof.prover import prove_lower_bound as prove_lower_bound
from .ratios import SampledRatios as SampledRatios, pair_distances as pair_distances, sample_ratios as sample_ratios
from .reduction import random_reduction as random_reduction
from .smooth import (
    fourier_embedding as fourier_embedding,
    gaussian_embedding as gaussian_embedding,
    polynomial_embedding as polynomial_embedding,
)
