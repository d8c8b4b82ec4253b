from .loop import Trainer as Trainer, train as train
from .many import train_many as train_many
from .run import Run as Run, load_run as load_run
from .settings import Settings as Settings, TaskLike as TaskLike, as_task as as_task, names_a_file as names_a_file
