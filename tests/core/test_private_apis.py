"""One test for each private API in _core/private_apis.py. If one fails, that library has changed: mend that file."""

import inspect
import subprocess
import sys
import threading
from functools import lru_cache

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric.data import Batch, Data

from permlab._core import private_apis


def test_torch_derives_every_batch_norm_from_one_class():
    assert all(private_apis.is_batch_norm(kind(2)) for kind in (nn.BatchNorm1d, nn.BatchNorm3d, nn.SyncBatchNorm))
    assert not any(private_apis.is_batch_norm(kind(2)) for kind in (nn.LayerNorm, nn.InstanceNorm1d))


def test_a_module_lists_its_hooks():
    model = nn.Sequential(nn.Linear(2, 2))
    for register in (model[0].register_forward_hook, model.register_forward_pre_hook):
        with register(lambda *_: None):
            assert private_apis.is_hooked(model)
        assert not private_apis.is_hooked(model)


def test_each_write_is_announced_before_it_happens():
    total, seen = torch.zeros(2), []
    with private_apis.before_each_write(lambda tensor: seen.append(tensor.tolist())):
        total.add_(total + 1)
        torch.mul(total, 3, out=total)
    assert (seen, total.tolist()) == ([[0, 0], [1, 1]], [3, 3])


def test_python_lists_the_frame_of_each_thread():
    assert private_apis.running_frames()[threading.get_ident()].f_back is inspect.currentframe()


def test_a_module_lists_its_own_tensors():
    layer = nn.BatchNorm1d(2, affine=False)
    layer.scale, layer.inner = nn.Parameter(torch.ones(1)), nn.Linear(1, 1)
    assert list(map(id, private_apis.own_tensors(layer))) == list(map(id, [layer.scale, *layer.buffers()]))


def test_a_module_lists_the_hooks_of_both_passes():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(min), layer.register_full_backward_hook(max)
    assert private_apis.hooks_of([layer]) == [min, max]


@pytest.mark.parametrize("options", [{"maxsize": None}, {"maxsize": 3}, {"maxsize": 3, "typed": True}])
def test_a_cache_can_be_copied_with_its_results(options):
    cached = lru_cache(**options)(lambda *args, **keywords: {"a new": "dictionary"})
    calls = [lambda f: f(), lambda f: f(1), lambda f: f(1.5, b="c")]
    results = [call(cached) for call in calls]
    before, twin = cached.cache_info(), private_apis.copy_of_cache(cached)
    assert all(call(twin) is result for call, result in zip(calls, results, strict=True))
    assert twin(7) is twin(7)
    assert cached.cache_info() == before


def test_a_write_can_be_hidden_from_autograd():
    weight = torch.ones(2, requires_grad=True)
    loss = weight.square().sum()
    with private_apis.unchanged_for_autograd(weight):
        weight.detach().mul_(1)
    loss.backward(retain_graph=True)
    weight.detach().mul_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_layer_keeps_its_buffers_in_a_table_among_its_attributes():
    norm = nn.BatchNorm1d(2)
    before = vars(norm).copy()
    private_apis.replace_buffers(norm, lambda buffer: buffer + 5)
    assert norm.running_mean.tolist() == [5, 5]
    vars(norm).update(before)
    assert norm.running_mean.tolist() == [0, 0]


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_call_stack_shows_a_running_checkpoint(reentrant):
    seen = [private_apis.repeating_checkpoints(None)]

    def note(x):
        seen.append(private_apis.repeating_checkpoints(None))
        return 2 * x

    checkpoint(note, torch.ones(1, requires_grad=True), use_reentrant=reentrant)
    assert seen == [0, 1]


def test_a_view_names_its_base():
    tensor = torch.ones(4)
    assert private_apis.base_of(tensor[1:]) is tensor
    assert private_apis.base_of(tensor[1:].clone()) is None


def test_torch_says_when_a_transform_or_a_dispatch_mode_is_active():
    seen = [private_apis.operations_are_intercepted()]
    torch.vmap(lambda x: seen.append(private_apis.operations_are_intercepted()) or x)(torch.ones(2))
    with FlopCounterMode(display=False):
        seen.append(private_apis.operations_are_intercepted())
    assert seen == [False, True, True]


def test_function_modes_can_be_switched_off():
    seen = []

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **kwargs or {})

    with Recorder():
        torch.ones(1)
        with private_apis.without_function_modes():
            torch.zeros(1)
    assert seen == [torch.ones]


@pytest.mark.slow
def test_torch_loads_its_compiler_when_a_function_is_compiled_and_not_before():
    code = """
import torch
from permlab._core.private_apis import compiler_is_loaded
before = compiler_is_loaded()
torch.compile(lambda x: x, backend="eager")
print(before, compiler_is_loaded())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]


def test_pyg_marks_a_batch_that_it_can_take_apart():
    graph = Data(torch.ones(2, 1))
    assert private_apis.remembers_its_graphs(Batch.from_data_list([graph, graph]))
    assert not private_apis.remembers_its_graphs(Batch(x=torch.ones(2, 1), batch=torch.zeros(2).long()))


def test_ray_still_starts_its_api_server_and_picks_its_address_where_they_are_patched():
    """This starts no Ray. tests/runs/test_cluster.py checks the connections of a real instance."""
    pytest.importorskip("ray")
    from ray._private import node, services

    assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services)
    original = node.Node.start_api_server
    with private_apis.ray_without_outside_contact():
        assert node.Node.start_api_server is not original
    assert node.Node.start_api_server is original
