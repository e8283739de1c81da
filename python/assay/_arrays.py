"""Arrays on their way to the native module and back. Only misaligned ones are copied."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What NumPy, ml_dtypes and PyTorch call each type, where they have it.
DTYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f6e2m3": "float6_e2m3fn",
    "f6e3m2": "float6_e3m2fn",
    "f4e2m1": "float4_e2m1fn",
    "c64": "complex64",
    "c128": "complex128",
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
}
TYPES = {dtype: name for name, dtype in DTYPES.items()}
# PyTorch has no tensors of these, so it sees their bytes.
SUB_BYTE = ("f6e2m3", "f6e3m2", "f4e2m1", "i4", "u4")
# NumPy lacks these, so they travel as their bits.
BITS = {"bf16": "uint16"} | dict.fromkeys(("f8e4m3", "f8e5m2", "f8e8m0", *SUB_BYTE), "uint8")


def torch_dtype(name: str) -> Any:
    return getattr(sys.modules["torch"], "uint8" if name in SUB_BYTE else DTYPES[name])


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


@functools.cache
def type_named(dtype: object) -> str:
    name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if name not in TYPES:
        raise TypeError(f"assay has no type like {dtype}")
    return TYPES[name]


def as_array(value: Any, number_type: str | None = None) -> Any:
    """A NumPy array or a PyTorch tensor. Python's own numbers and lists take `number_type`."""
    if is_torch(value):
        if value.device.type != "cpu":
            raise TypeError(f"assay takes tensors in the host's memory, and not on {value.device}")
        return value.detach().resolve_conj().resolve_neg()
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if hasattr(value, "__dlpack__"):
        is_narrow = TYPES.get(str(getattr(value, "dtype", ""))) in BITS
        return np.asarray(value) if is_narrow else np.from_dlpack(value)
    array = np.asarray(value)
    if number_type is None or number_type in BITS:
        return array
    typed = np.asarray(value, DTYPES[number_type])
    if typed.dtype.kind in "iub" and not np.array_equal(array, typed):
        raise TypeError(f"{number_type} does not hold {value!r}")
    return typed


def on_host(value: Any) -> Any:
    """As `as_array`, but a GPU's tensor is copied."""
    return as_array(value.cpu() if is_torch(value) else value)


def for_core(
    values: Mapping[str, Any], number_types: Mapping[str, str] | None = None
) -> dict[str, tuple[Any, str]]:
    given = {}
    for name, value in values.items():
        array = as_array(value, (number_types or {}).get(name))
        held, bits = type_named(array.dtype), bits_of(array)
        given[name] = (bits if _is_aligned(bits) else bits.copy(), held if held in BITS else "")
    return given


def _is_aligned(bits: NDArray[Any]) -> bool:
    return bits.flags.aligned and not any(step % bits.itemsize for step in bits.strides)


def can_be_lent(name: str, tensors: Mapping[str, Any]) -> bool:
    """Whether that tensor is aligned, and apart from all the others."""
    others = {key: bits_of(as_array(each)) for key, each in tensors.items()}
    own = others.pop(name)
    return _is_aligned(own) and not any(np.may_share_memory(own, x) for x in others.values())


def admit_write(name: str, value: Any) -> None:
    """A write must reach the caller's own memory, and not a copy that was made for the core."""
    torch = sys.modules["torch"] if is_torch(value) else None
    if torch:
        needs_gradient = value.requires_grad and torch.is_grad_enabled()
        is_plain = not (needs_gradient or value.is_conj() or value.is_neg())
    else:
        is_plain = isinstance(value, np.ndarray) and value.flags.writeable and value.dtype.isnative
    if not is_plain or not _is_aligned(bits_of(as_array(value)) if torch else value):
        raise TypeError(
            f"{name!r} is overwritten in place, so it must be a writable, aligned array of NumPy "
            "or PyTorch that needs no gradient"
        )
    if torch:
        torch.autograd.graph.increment_version(value)


def bits_of(array: Any) -> NDArray[Any]:
    """The same memory as a NumPy array, of integers where NumPy lacks the type."""
    held = type_named(array.dtype)
    if held in BITS:
        array = array.view(getattr(sys.modules["torch"] if is_torch(array) else np, BITS[held]))
    return np.asarray(array.numpy() if is_torch(array) else array)


def from_bits(array: NDArray[Any], held: str, as_torch: bool) -> Any:
    if as_torch:
        tensor = sys.modules["torch"].from_numpy(array)
        return tensor.view(torch_dtype(held)) if held in BITS else tensor
    if held not in BITS:
        return array
    import ml_dtypes

    return array.view(getattr(ml_dtypes, DTYPES[held]))
