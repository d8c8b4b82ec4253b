from .watcher import Watcher as Watcher, watch as watch
