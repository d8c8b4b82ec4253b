from .csl import csl_graph as csl_graph, csl_isomorphic as csl_isomorphic
from .declaration import OrderFacts as OrderFacts, Task as Task
from .digits import digit_sets as digit_sets
from .examples import Dataset as Dataset, GraphList as GraphList, Inputs as Inputs, SetList as SetList
from .metrics import ACCURACY as ACCURACY, MAE as MAE, RMSE as RMSE
from .suites import SUITES as SUITES, read_graph6 as read_graph6
from .tasks import TASKS as TASKS
from .tu import PROTEINS as PROTEINS
