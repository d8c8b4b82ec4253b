from . import summary as summary
from .cure import Cure as Cure
from .debiasing import pride as pride
from .effect import order_effect as order_effect
from .free import order_free as order_free
from .records import ListRecord as ListRecord
from .result import (
    OrderEffect as OrderEffect,
    check_destination as check_destination,
    load_order_effect as load_order_effect,
)
from .retrieval import CurvePoint as CurvePoint
