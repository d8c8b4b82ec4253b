"""The rules of CUDA, cuDNN and Apple's MPS, enforced by the fake device."""

import json
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from typer.testing import CliRunner

import permlab
from audited import Net
from elsewhere import DEVICE, AppleRules, Elsewhere, FusedRecurrence
from permlab import Birkhoff
from permlab._core import choose_device, devices
from permlab.auditing.own_model import OwnModel
from permlab.birkhoff.schemes import SCHEMES
from permlab.cli import app, launcher
from permlab.diagnosis.landscape import gradient_field
from permlab.runs.sweeps import cluster
from permlab.training import Settings, Trainer
from support import refused


def recurrent(cell):
    return Net(lambda s, x: s.cell(x)[0][:, -1, :1], cell=cell(2, 3, batch_first=True))


@pytest.fixture
def apple(monkeypatch):
    monkeypatch.setattr(devices, "APPLE_GPUS", ("meta",), raising=False)
    with AppleRules(), FusedRecurrence(apple=True):
        yield DEVICE


@pytest.fixture
def cudnn():
    with Elsewhere(), FusedRecurrence():
        yield DEVICE


@pytest.fixture
def old_card(monkeypatch):
    """torch lists a card, and has no kernel for it."""
    if torch.version.cuda and torch.cuda.is_available():
        pytest.skip("this machine has a working card")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.delenv("PERMLAB_DEVICE", raising=False)


def test_the_stand_ins_enforce_their_rules(apple):
    x = torch.ones(1, 2, 2, device=apple, requires_grad=True)
    with pytest.raises(TypeError, match="float64"):
        x.double()
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(recurrent(nn.LSTM).to(apple)(x).sum(), x, create_graph=True)


def test_the_gradient_on_the_faces_is_that_of_the_cpu(apple):
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(3, 1), nn.Tanh()), torch.randn(1, 3, 1)
    view = permlab.landscape(model, x)
    expected = gradient_field(model, x, view)[1]
    assert_close(gradient_field(model.to(apple), x, view)[1], expected)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_soft_permutations_are_drawn_for_a_mask_on_a_device_without_float64(apple, scheme):
    mask = torch.tensor([[True, True, True, False]])
    drawn = permlab.soft_permutations(mask.to(apple), 0.5, scheme, seed=0)
    assert drawn.device == apple
    assert_close(drawn.cpu(), permlab.soft_permutations(mask, 0.5, scheme, seed=0).float())


def test_a_users_model_on_such_a_device_reaches_the_pages(apple):
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(3, 1)), torch.randn(2, 3, 1)
    expected = model(x[:1]).detach().double()
    own = OwnModel("mine", model.to(apple), x.to(apple))
    with own.function() as function:
        assert_close(own.example(0).feed(function).detach(), expected)


@pytest.mark.parametrize("style", ["tangent-prop", "projected-gradient"])
def test_an_lstm_has_second_derivatives_on_mps(apple, style):
    model, x = recurrent(nn.LSTM), torch.randn(4, 3, 2)

    def gradient(model):
        return torch.autograd.grad(Birkhoff(1, style=style)(model, x, seed=0), model.cell.weight_ih_l0)[0].cpu()

    expected = gradient(model)
    assert_close(gradient(model.to(apple)), expected, atol=1e-5, rtol=1e-3)


def test_the_pages_leave_mps_to_the_training_jobs(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "available_devices", lambda: ["mps", "cpu"])
    monkeypatch.setattr(devices, "computing_problem", lambda name: "", raising=False)
    monkeypatch.setattr(devices, "threads_share_the_device", False, raising=False)
    monkeypatch.setattr(launcher, "_run", lambda *_: None)
    monkeypatch.setattr(launcher, "_keep_memory_flat", lambda: None)
    assert choose_device().type == "mps"
    launcher.serve("127.0.0.1", launcher.choose_port(None), False)
    assert (choose_device().type, choose_device("mps").type, devices.training_device().type) == ("cpu", "cpu", "mps")


def test_auto_passes_over_a_card_that_cannot_compute_and_says_why(old_card):
    with pytest.warns(UserWarning, match="The CUDA GPU cannot compute .*so the CPU is used"):
        assert choose_device().type == "cpu"
    with refused("cuda cannot compute"):
        choose_device("cuda")
    checks = json.loads(CliRunner().invoke(app, ["doctor", "--json"]).output)["checks"]
    assert any(check["name"] == "device" and "cannot compute" in check["detail"] for check in checks)


def test_the_variable_and_the_flag_stand_in_for_auto(old_card, monkeypatch, tmp_path):
    monkeypatch.setenv("PERMLAB_DEVICE", "CPU")
    assert Trainer(Settings.of("max", "mlp"), "auto").run.device.type == "cpu"
    monkeypatch.setenv("PERMLAB_DEVICE", "tpu")
    with refused("PERMLAB_DEVICE is set to 'tpu': unknown device"):
        choose_device()
    assert CliRunner().invoke(app, ["notebooks", str(tmp_path), "--no-lab", "--device", "cpu"]).exit_code == 0
    assert choose_device().type == "cpu"


@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM])
def test_a_recurrent_model_in_evaluation_mode_takes_the_penalty_and_is_fine_tuned(cudnn, cell):
    model, x = recurrent(cell).eval().to(cudnn), torch.randn(4, 3, 2)
    with pytest.raises(RuntimeError, match="training mode"):
        model(x.to(cudnn)).sum().backward()
    Birkhoff(on="input")(model, x).backward()
    Birkhoff()(model, x).backward()
    assert model.cell.weight_ih_l0.grad.cpu().any()
    tuned = permlab.repair(model, x, "birkhoff", steps=2, max_calls=3).model
    assert not torch.equal(tuned.cell.weight_ih_l0.cpu(), model.cell.weight_ih_l0.cpu())


def test_inputs_go_where_the_model_is(cudnn, monkeypatch):
    monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 8)
    run, x = permlab.train("max", "deepsets", n=3, steps=1, width=2, device=cudnn), torch.rand(2, 3, 1)
    assert run.model(x).device == cudnn
    assert permlab.audit(run.model, x, checks="order", max_calls=12).passed
    masked = Net(lambda s, x, mask: (s.lift(x) * mask[..., None]).sum(1), lift=nn.Linear(1, 1)).to(cudnn)
    inputs, axes = (x, torch.ones(2, 3, dtype=torch.bool)), ("b n _", permlab.Mask("b n"))
    assert permlab.orbit_variance(masked, inputs, axes=axes).mean < 1e-10
    weights = torch.randn(2, 4)
    found = permlab.search_ratio(lambda x: (x @ weights).tanh().sum(1), 2, 2, starts=4, steps=2, device=cudnn)
    assert found.ratio > 0


@pytest.mark.parametrize(("gpus", "max_calls"), [(2, 1), (0, 0)])
def test_a_ray_worker_with_a_card_is_not_used_again(monkeypatch, gpus, max_calls):
    asked = {}
    ray = SimpleNamespace(
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": 4, "GPU": gpus}}],
        remote=lambda **options: asked.update(options) or (lambda function: function),
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    assert list(cluster._answers([], "auto", 1, 1, True)) == []
    assert asked["max_calls"] == max_calls


@pytest.mark.slow
def test_the_self_test_passes_here_and_reports_a_device_that_computes_wrongly(monkeypatch):
    from permlab.cli import self_test

    def checks():
        result = CliRunner().invoke(app, ["doctor", "--full", "--json", "--device", "cpu"])
        return result.exit_code, {check["name"]: check for check in json.loads(result.output)["checks"]}

    status, found = checks()
    assert status == 0 and all(found[name]["status"] == "ok" for name in self_test.COMPUTATIONS)
    monkeypatch.setattr(
        self_test, "COMPUTATIONS", {"noisy": lambda device: torch.rand(9), "broken": lambda device: 1 / 0}
    )
    status, found = checks()
    assert status == 1 and "PERMLAB_DEVICE=cpu" in found["noisy"]["detail"] and "ZeroDiv" in found["broken"]["detail"]
