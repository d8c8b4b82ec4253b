"""A user's module with integer targets, and with a function that sets its own seed."""

import pytest
import torch
from torch import nn

from permlab import load_run, train
from permlab.auditing.own_model import load_model
from support import refused

pytestmark = pytest.mark.usefixtures("few_points")


@pytest.mark.parametrize(("labels", "outputs"), [((1, 2, 3), 3), ((1, 2), 1), ((0, 2, 5), 3)])
def test_a_module_may_have_an_output_for_each_label_that_occurs(labels, outputs, tmp_path):
    x, names = torch.randn(100, 4), torch.tensor(labels)
    targets = names[x[:, : len(labels)].argmax(1)]
    train((x, targets), nn.Linear(4, outputs), steps=40, learning_rate=0.2).save(tmp_path / "run")
    run = load_run(tmp_path / "run", module=nn.Linear(4, outputs))
    assert run.task.classes == tuple(map(str, labels))
    assert "stand for the classes" in run.note
    assert (run.predict(x) == targets).float().mean() > 0.85


def test_the_refusal_of_several_outputs_for_quantities_says_how_to_state_classes():
    x = torch.randn(100, 4)
    with refused(r"pandas\.Categorical\(targets\)"):
        train((x, (x.sum(1) * 100).long()), nn.Linear(4, 3), steps=2)


def test_a_function_that_sets_its_own_seed_is_noted_and_leaves_the_generator_alone():
    def seeding():
        torch.manual_seed(7)
        return nn.Linear(4, 1)

    x = torch.randn(40, 4)
    before = torch.get_rng_state()
    assert "same initial weights" in train((x, x.sum(1)), seeding, steps=2).note
    assert torch.equal(torch.get_rng_state(), before)
    assert "initial weights" not in train((x, x.sum(1)), lambda: nn.Linear(4, 1), steps=2).note


def test_the_function_of_the_command_line_gets_the_same_classes_and_no_false_note(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\ndef build():\n    return torch.nn.Linear(4, 3), torch.randn(60, 4), torch.arange(60) % 3 + 1\n"
    )
    own = load_model(f"{tmp_path / 'net.py'}:build")
    run = train(own.task, own.module, steps=2)
    assert run.task.classes == ("1", "2", "3")
    assert "same initial weights" not in run.note
