"""Checksums of arrays and tensors."""

from hashlib import sha256
from typing import Any

import numpy as np


def array_checksum(array: Any) -> str:
    """A checksum of the type, the shape and the values of a NumPy array or a tensor."""
    if isinstance(array, np.ndarray | np.generic):
        if array.dtype.names:  # The bytes between the fields may hold anything.
            fields: Any = array
            return str([(name, array_checksum(fields[name])) for name in array.dtype.names])
        values = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    else:
        import torch

        if torch.nn.parameter.is_lazy(array) or array.is_meta:
            return "no values"
        dense = array.detach().cpu().to_dense()
        dense = dense.dequantize() if dense.is_quantized else dense.resolve_conj().resolve_neg()
        values = dense.reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    return f"{array.dtype} {tuple(array.shape)} {sha256(values.data).hexdigest()}"
