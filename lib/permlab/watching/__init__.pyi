from .interface import watch as watch
from .watcher import Watcher as Watcher
