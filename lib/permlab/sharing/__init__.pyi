from .bracket import bracket_page as bracket_page
from .effect import effect_page as effect_page
from .interface import page_of as page_of, share as share
from .page import Page as Page
from .pictures import (
    each_output as each_output,
    figures_page as figures_page,
    permutohedron_page as permutohedron_page,
    rotations_of_runs as rotations_of_runs,
    rotations_page as rotations_page,
    sensitivity_page as sensitivity_page,
    shuffle_page as shuffle_page,
)
from .reports import audit_page as audit_page, results_page as results_page
from .trained import run_page as run_page
from .watched import watched_page as watched_page
