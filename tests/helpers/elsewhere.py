"""A fake second device. Its tensors claim to be on `meta` but hold real numbers, so that any code can run on it.

Like a GPU, it refuses an operation that mixes its tensors with ones left on the CPU.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        shape = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **shape)
        tensor.held = held
        return tensor

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return dispatch(func, args, kwargs or {})


class Elsewhere(TorchDispatchMode):
    """Within this mode, tensors can be made on the fake device, or moved there."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return dispatch(func, args, kwargs or {})


def dispatch(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    assert all(isinstance(t, Remote) or not t.is_meta for t in tensors), "torch made this tensor behind the mode's back"
    remote = any(isinstance(tensor, Remote) for tensor in tensors)
    if func.overloadpacket in INDEXING and isinstance(args[0], Remote):
        tensors = [args[0], *args[2:3]]  # indices may stay on the CPU
    if remote and func.overloadpacket is not aten.copy_ and any(not isinstance(t, Remote) and t.ndim for t in tensors):
        raise RuntimeError(f"{func} got a tensor that was left on the CPU")
    if kwargs.get("device") is not None:
        remote, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": torch.device("cpu")}
    plain_args, plain_kwargs = tree_map_only(Remote, lambda tensor: tensor.held, (args, kwargs))
    result = func(*plain_args, **plain_kwargs)
    if func.overloadpacket is aten.copy_:
        return args[0]
    if not remote:
        return result
    return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, Remote, result))
