from . import huggingface as huggingface, lightning as lightning
from .interface import watch as watch
from .watcher import Watcher as Watcher
