"""Using one control again and again, and checking that each use has exactly its one effect."""

import os
from itertools import cycle, islice, pairwise

from reading import answered, link

from permlab.runs import jobs
from permlab.training.settings import Settings
from support import wait_until

USES = int(os.environ.get("PERMLAB_USES", "20"))
"""It is even, so that a control that alternates between two values ends where it began."""


def endless_run(task="max", model="mlp", steps=2_000_000, **options):
    """Start a run that outlasts the test, and return its name. It is small, so it soon has its first checkpoint."""
    return jobs.start(Settings.of(task, model, width=8, steps=steps, **options), "cpu").name


def alternating(*values):
    return list(islice(cycle(values), USES))


def use(page, setting, action, values):
    """Call `action` with each value. The setting must go through exactly those values, and then stay.

    The whole history of the address is read, so a change that undoes itself is seen too.
    """
    page.evaluate("addresses.length = 0")
    before, values = link(page).get(setting), [str(value) for value in values]
    assert len(values) == USES
    for value in values:
        action(value)
        wait_until(lambda value=value: link(page).get(setting) == value)
    answered(page)
    seen = [before, *page.evaluate("name => addresses.map((each) => new URLSearchParams(each).get(name))", setting)]
    assert [now for last, now in pairwise(seen) if now != last] == values, setting
