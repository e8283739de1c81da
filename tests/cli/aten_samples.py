"""Holds the translations of ATen's operators against eager PyTorch, on its own OpInfo samples.

As a program it takes a sweep (`calls`, `functions` or `f32`), a backend, and any names of OpInfos.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import random
import sys
import warnings
from unittest import mock

import assay
import torch
from assay import _aten
from assay._arrays import DTYPES, SUB_BYTE
from assay._aten_operators import COPIES, JUMPING, OPERATORS
from assay._capture import Capture, declaration_of
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only

NAMES = [name for short, name in DTYPES.items() if short not in (*SUB_BYTE, "f8e8m0")]
ALL_DTYPES = [getattr(torch, name) for name in NAMES]
INTEGERS = [getattr(torch, name) for name in NAMES if "int" in name]
MOST_ELEMENTS = 8000

# The OpInfos that reach a translated operator under another name.
ALSO = """T float bfloat16 half double long int short char byte bool to
__getitem__ __rdiv__ __rmod__ __rpow__ __rsub__ log_softmax softmax native_group_norm
nn.functional.conv1d nn.functional.conv2d nn.functional.embedding nn.functional.group_norm
nn.functional.max_pool2d nn.functional.scaled_dot_product_attention"""


def is_translated(op):
    names = {op.name.removeprefix("nn.functional."), op.aten_name}
    return bool(names & OPERATORS.keys()) or op.name in ALSO.split()


def tensors_in(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def is_small(tree):
    return all(
        each.layout == torch.strided and each.numel() <= MOST_ELEMENTS for each in tensors_in(tree)
    )


def dtypes_of(op):
    return [each for each in ALL_DTYPES if each in op.supported_dtypes("cpu")]


def samples_of(op, dtype, with_extremes=False):
    """The reference inputs of an elementwise operator add infinities, NaN, and the types' ends."""
    torch.manual_seed(0)
    has_more = with_extremes and isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
    for sample in (op.reference_inputs if has_more else op.sample_inputs)("cpu", dtype):
        if is_small((sample.input, sample.args, sample.kwargs)):
            yield sample


def widened(tree):
    def wide(tensor):
        return tensor.to(torch.promote_types(tensor.dtype, torch.float64))

    def is_inexact(each):
        return isinstance(each, torch.Tensor) and (each.is_floating_point() or each.is_complex())

    return tree_map(lambda each: wide(each) if is_inexact(each) else each, tree)


def is_close(got, expected):
    """By element, within PyTorch's own tolerance for the type."""
    if got.is_complex():
        # Which part of an infinite or undefined result is NaN is not specified.
        close = torch.isclose(got, expected, *tolerances(got.dtype))
        return close | ~(got.isfinite() | expected.isfinite())
    if not got.is_floating_point():
        return got == expected
    return torch.isclose(got.double(), expected.double(), *tolerances(got.dtype), equal_nan=True)


def tolerances(dtype):
    return torch.testing._comparison.default_tolerances(dtype)


def difference(got, expected, precisely=None):
    """A graph is a function over the reals, so a float may instead be close to `precisely()`.

    PyTorch's decompositions round some intermediates to half precision, as its kernels do. So a
    half may also be as far from the precise result as PyTorch's own furthest element is.
    """
    for number, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        if ours is None:
            continue
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
        close = is_close(ours, theirs)
        if not close.all() and precisely and (ours.is_floating_point() or ours.is_complex()):
            with contextlib.suppress(RuntimeError):
                precise = tensors_in(precisely())[number]
                close |= is_close(ours, precise.to(ours.dtype))
                if ours.dtype in (torch.float16, torch.bfloat16):
                    furthest = (theirs - precise).abs().nan_to_num(0, 0).max()
                    close |= (ours - precise).abs() <= furthest
        if not close.all():
            return f"{ours[~close][:4].tolist()} for {theirs[~close][:4].tolist()}"
    return None


@dataclasses.dataclass
class Tally:
    agreed: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    refused: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    reached: set = dataclasses.field(default_factory=set)  # The operators in what agreed.
    wrong: list = dataclasses.field(default_factory=list)

    def add(self, label, dtype, names, attempt):
        try:
            found = attempt()
        except Refused as refusal:
            self.refused[label, str(refusal)] += 1
            return
        except assay.Error as error:
            found = f"it translates, but does not run: {error}"
        if found:
            self.wrong.append(f"{label} {dtype}: {found}")
            return
        self.agreed[label] += 1
        self.reached.update(names)


class Refused(Exception):
    pass


def run(graph, tensors, backend):
    program = assay.compile(graph, backend=backend, threads=1)
    given = dict(zip(program.inputs, tensors, strict=True))
    return list(program._compiled().run(given, as_torch=True).values())


class Calls(TorchDispatchMode):
    """The calls of translated operators that eager PyTorch makes."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, target, _, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = target(*args, **kwargs)
        is_pure = not target._schema.is_mutable
        if _aten.aten_name(target) in OPERATORS and is_pure and is_small((args, result)):
            copies = tree_map_only(
                torch.Tensor, lambda x: x.detach().clone(), (args, kwargs, result)
            )
            self.made.append((target, *copies))
        return result


def calls_of(op, sample):
    with Calls() as calls:
        is_embedding = op.name == "nn.functional.embedding"
        first = sample.input.detach().requires_grad_() if is_embedding else sample.input
        # A sample may be one that PyTorch itself refuses in this type.
        with contextlib.suppress(RuntimeError, TypeError, OverflowError):
            result = op(first, *sample.args, **sample.kwargs)
            if is_embedding:
                result.backward(torch.rand_like(result))
    return calls.made


def call_difference(target, args, kwargs, result, backend):
    """Translates one call, as torch.compile does."""
    graph, capture, given = torch.fx.Graph(), Capture(), {}

    def placeholder(tensor):
        node = graph.placeholder(f"x{len(given)}")
        node.meta["val"] = given[node] = tensor
        return node

    node = graph.call_function(target, *tree_map_only(torch.Tensor, placeholder, (args, kwargs)))
    node.meta["val"] = result
    try:
        with capture.active():
            values = {key: capture.input("x", declaration_of(x)) for key, x in given.items()}
            results = tree_leaves(_aten.translated(node, values.get, _aten.Rounding.SCALARS))
            ours = capture.finish([each for each in results if each is not None], "call")
    except (NotImplementedError, TypeError) as error:
        raise Refused(error) from None
    computed = iter(run(ours, given.values(), backend))
    got = [None if each is None else next(computed) for each in results]
    name = _aten.aten_name(target)
    if name == "topk" and args[0].ndim:
        # Which of equal elements it takes is not specified.
        dim = args[2] if args[2:] else -1
        got[1], result = args[0].gather(dim, got[1]), (result[0], result[0])
        if args[4:] == (False,):
            got, result = ([x.sort(dim).values for x in each] for each in (got, result))
    if target is torch.ops.aten.sort.default and args[0].ndim:
        # Nor is their order, so PyTorch is asked for the stable one.
        result = torch.ops.aten.sort.stable(
            args[0], stable=True, **dict(zip(["dim", "descending"], args[1:], strict=False))
        )
    if name == "_to_copy" and args[0].is_floating_point() and result.dtype in INTEGERS:
        # C++ leaves the rest undefined, and PyTorch's CPU and GPU kernels differ there.
        is_defined = args[0].double().abs() < 2.0 ** (63 if result.dtype == torch.int64 else 31)
        got, result = [got[0][is_defined]], result[is_defined]
    jumps = name in JUMPING or name in COPIES or kwargs.get("rounding_mode")
    precisely = None if jumps else lambda: target(*widened(args), **without_dtype(kwargs))
    found = difference(got, tensors_in(result), precisely)
    return found and f"{found}, of {summary(args)} {summary(kwargs)}"


def without_dtype(kwargs):
    return widened({key: each for key, each in kwargs.items() if key != "dtype"})


def summary(tree):
    def short(tensor):
        return tensor if tensor.numel() < 4 else f"{tensor.dtype}{list(tensor.shape)}"

    return tree_map_only(torch.Tensor, short, tree)


def sweep_calls(ops, backend, share=1.0):
    """Every call that the samples make, in every type; or a seeded share of them."""
    tally, seen, chance = Tally(), set(), random.Random(0)
    for op, dtype in [(each, dtype) for each in ops for dtype in dtypes_of(each)]:
        for sample in samples_of(op, dtype, with_extremes=share == 1):
            for target, *rest in calls_of(op, sample):
                name = _aten.aten_name(target)
                # What only prepares another operator's operands is tried once in each form.
                form = str((target, summary(rest[:2])))
                is_own = name in (op.name.removeprefix("nn.functional."), op.aten_name)
                if (is_own or form not in seen) and chance.random() < share:
                    attempt = functools.partial(call_difference, target, *rest, backend)
                    tally.add(str(target), dtype, [name], attempt)
                seen.add(form)
    return tally


def function_difference(op, sample, names, backend):
    """Traces the whole sample, with PyTorch's decompositions."""
    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))
    tensors = tensors_in(leaves)

    def function(*given):
        waiting = iter(given)
        filled = [next(waiting) if isinstance(x, torch.Tensor) else x for x in leaves]
        first, args, kwargs = layout.unflatten(filled)
        return tensors_in(op(first, *args, **kwargs))

    def noting(node, *rest):
        names.add(_aten.aten_name(node.target))
        return translated(node, *rest)

    translated = _aten.translated
    try:
        expected = function(*[each.clone() for each in tensors])
        with mock.patch.object(_aten, "translated", noting):
            graph = assay.trace(function, tensors)
    except Exception as error:
        raise Refused(str(error).partition("\n")[0]) from None
    if not expected:
        raise Refused("it gives no tensor")
    if "training=true" in graph.text:
        raise Refused("it draws a mask, so there is nothing to compare")
    # What it leaves in its inputs comes after its results.
    got = run(graph, tensors, backend)[: len(expected)]
    found = difference(got, expected, lambda: function(*widened(tensors)))
    return found and f"{found}, of {summary((sample.input, sample.args, sample.kwargs))}"


# Their results are not fixed by their inputs.
UNSPECIFIED = """empty empty_like empty_permuted empty_strided new_empty new_empty_strided resize_
resize_as_ topk kthvalue linalg.eigh linalg.qr linalg.svd svd"""


def sweep_functions(ops, backend, in_one_type=False):
    """Of each OpInfo, one seeded sample in each type; or else four in f32, or in its last type."""
    tally = Tally()
    for op in ops:
        chance = random.Random(op.full_name)
        if op.name in UNSPECIFIED.split():
            continue
        dtypes = dtypes_of(op)
        if in_one_type:
            dtypes = 4 * ([torch.float32] if torch.float32 in dtypes else dtypes[-1:])
        for dtype in dtypes:
            if samples := list(itertools.islice(samples_of(op, dtype), 60)):
                names = set()
                attempt = functools.partial(
                    function_difference, op, chance.choice(samples), names, backend
                )
                tally.add(op.full_name, dtype, names, attempt)
    return tally


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    sweep, backend, *wanted = sys.argv[1:]
    chosen = [op for op in op_db if op.name in wanted or not wanted]
    if sweep == "calls":
        found = sweep_calls(filter(is_translated, chosen), backend)
    else:
        found = sweep_functions(chosen, backend, in_one_type=sweep == "f32")
    for (label, reason), count in sorted(found.refused.items()):
        print(f"refused: {label}, {count} times: {reason}")
    print(*found.wrong, sep="\n")
    print(found.agreed.total(), "agree,", found.refused.total(), "are refused,", end=" ")
    print(len(found.wrong), "are wrong;", len(found.reached), "operators")
    refused = {label for label, _ in found.refused}
    print(
        len(found.agreed.keys() - refused),
        "of",
        len(found.agreed.keys() | refused),
        "have no refusal",
    )
    print("not reached:", *sorted(OPERATORS.keys() - found.reached))
