"""A CUDA tensor's memory as the host sees it: its values in place, and which are defined."""

from __future__ import annotations

import math
from typing import Any

import torch

from .. import driver
from .kernels import refuse

# As emulator::Definedness numbers them.
COMPUTED_UNDEFINED = 2
DEFINED = 3

HOST = torch.device("cpu")


class Resident:
    """It does not keep the memory alive, since a graph must not."""

    def __init__(self, tensor: Any, writes: bool = False) -> None:
        if tensor.layout != torch.strided:
            refuse("PyTorch's sparse tensors are not emulated")
        self.address, self.writes = tensor.data_ptr(), writes
        self.shape, self._strides, self.dtype = tensor.shape, tensor.stride(), tensor.dtype
        self._is_conjugate, self._is_negative = tensor.is_conj(), tensor.is_neg()
        count = math.prod(self.shape)
        pairs = list(zip(self.shape, self._strides, strict=True))
        span = 1 + sum((extent - 1) * stride for extent, stride in pairs) if count else 0
        self.size = span * self.dtype.itemsize
        self._has_gaps = span > math.prod(extent for extent, stride in pairs if stride)

    def access(self) -> driver.Access:
        return driver.Access(self.address, self.size, self.writes, not self._has_gaps)

    def view(self) -> Any:
        if not self.size:
            return torch.empty_strided(self.shape, self._strides, dtype=self.dtype, device=HOST)
        data = driver.data_at(self.address, self.size, self.writes)
        storage = torch._C._construct_storage_from_data_pointer(data, HOST, self.size)
        view = torch.empty(0, dtype=self.dtype, device=HOST)
        view.set_(storage, 0, self.shape, self._strides)
        torch._C._set_conj(view, self._is_conjugate)
        torch._C._set_neg(view, self._is_negative)
        return view

    def _byte_states(self) -> tuple[Any, Any]:
        """Those of its whole span, and among them a last axis for each element's."""
        states = torch.empty(self.size, dtype=torch.uint8, device=HOST)
        driver.get_definedness(self.address, self.size, states.data_ptr())
        width = self.dtype.itemsize
        strides = [stride * width for stride in self._strides]
        return states, states.as_strided((*self.shape, width), (*strides, 1))

    def states(self) -> Any:
        """Each element's. It is None if all are defined."""
        if not self.size or driver.is_defined(self.address, self.size):
            return None
        first, *rest = self._byte_states()[1].unbind(-1)
        for other in rest:
            first = torch.minimum(first, other)
        return first if (first != DEFINED).any() else None

    def set_states(self, states: Any, source: int = 0) -> None:
        if not self.size:
            return
        if states is None and (not self._has_gaps or driver.is_defined(self.address, self.size)):
            driver.set_definedness(self.address, self.size, None)
            return
        whole, elements = self._byte_states()
        if states is None:
            elements.fill_(DEFINED)
        else:
            elements.copy_(states.unsqueeze(-1))
        driver.set_definedness(self.address, self.size, whole.data_ptr(), source)
