from . import facts as facts, store as store
from .data import OwnData as OwnData
from .reading import read_data as read_data
from .task import OwnTask as OwnTask, obstacle as obstacle
from .tensors import TensorTask as TensorTask
