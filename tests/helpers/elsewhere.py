"""A fake second device. Its tensors claim to be on `meta` but hold real numbers, so that any code can run on it.

Like a GPU, it refuses an operation that mixes its tensors with ones left on the CPU.
"""

import torch
from torch.overrides import TorchFunctionMode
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


class AppleRules(Elsewhere):
    """The fake device with the rules of MPS: no float64, and no copy to the CPU that also widens."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is aten._to_copy.default and isinstance(args[0], Remote) and kwargs.get("dtype") == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        result = dispatch(func, args, kwargs)
        if any(isinstance(leaf, Remote) and leaf.dtype == torch.float64 for leaf in tree_leaves(result)):
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return result


class _Guard(torch.autograd.Function):
    """Passes a tensor on. Its backward pass raises, or else raises if it is to be differentiated again."""

    @staticmethod
    def forward(context, values, has_backward):
        context.has_backward = has_backward
        return values.clone()

    @staticmethod
    def backward(context, gradient):
        if not context.has_backward:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        if torch.is_grad_enabled():
            raise RuntimeError("the fused recurrent kernel has no second derivative")
        return gradient, None


class FusedRecurrence(TorchFunctionMode):
    """Recurrent layers on the fake device behave as cuDNN's do or, with `apple`, as the LSTM of MPS does."""

    def __init__(self, apple=False):
        super().__init__()
        self.apple = apple

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        is_fused = (
            func is torch.lstm if self.apple else func in (torch.lstm, torch.gru) and torch.backends.cudnn.enabled
        )
        if not is_fused or args[0].device != DEVICE:
            return result
        is_training = args[6]
        return tuple(_Guard.apply(each, self.apple or is_training) for each in result)
