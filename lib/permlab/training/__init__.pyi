from .loop import Trainer as Trainer, train as train
from .run import Run as Run, load_run as load_run
from .settings import Settings as Settings
