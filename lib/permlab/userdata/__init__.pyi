from .data import OwnData as OwnData
from .reading import read_data as read_data
