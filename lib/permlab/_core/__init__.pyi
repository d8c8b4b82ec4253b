from .decimals import MARKS as MARKS, decimal_readings as decimal_readings
from .devices import (
    DEVICE_VARIABLE as DEVICE_VARIABLE,
    Device as Device,
    choose_device as choose_device,
    describe_device as describe_device,
    moved as moved,
    widest_float as widest_float,
    with_float64 as with_float64,
)
from .errors import PermlabError as PermlabError, number as number, one_of as one_of, whole_number as whole_number
from .files import explained as explained, write_if_changed as write_if_changed, write_json as write_json
from .kernels import plain_kernels as plain_kernels
from .layers import tapped as tapped, temporarily as temporarily
from .locations import bundled as bundled, data_folder as data_folder, home as home
from .options import Option as Option
from .parsing import format_matrix as format_matrix, parse_options as parse_options, plural as plural
from .randomness import borrowed_generators as borrowed_generators, seed_generators as seed_generators
from .tensors import (
    MAX_SEED as MAX_SEED,
    Seed as Seed,
    as_float as as_float,
    as_generator as as_generator,
    as_mask as as_mask,
    as_rows as as_rows,
    as_tensor as as_tensor,
    require_finite as require_finite,
)
from .user_code import load_function as load_function, users_code as users_code
