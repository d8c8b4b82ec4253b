from .aggregation import PoolingAggregation as PoolingAggregation
from .attention import AttentionPooling as AttentionPooling
from .extensions import (
    equivariant_janossy as equivariant_janossy,
    group_average as group_average,
    separate_janossy as separate_janossy,
)
from .frames import FramePooling as FramePooling
from .identity import IdentityPooling as IdentityPooling
from .janossy import JanossyPooling as JanossyPooling, RelationalPooling as RelationalPooling
from .kernels import KernelPooling as KernelPooling
from .last_column import LastColumnPooling as LastColumnPooling
from .ordering import OrderingPooling as OrderingPooling
from .quantiles import QuantilePooling as QuantilePooling
from .set2set import Set2SetPooling as Set2SetPooling
from .sum import SumPooling as SumPooling
