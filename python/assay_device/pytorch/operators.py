"""Runs one of PyTorch's operators on the host, as work in the current stream of the device."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import driver
from . import undefined
from .kernels import host_kernel
from .memory import DEFINED, HOST, Resident

# These read nothing of their first argument.
_OVERWRITING = {"copy_", "fill_", "normal_", "uniform_", "random_", "bernoulli_", "exponential_"}
# These only move elements, so an undefined one keeps its kind.
_MOVING = {"copy_", "cat"}
# A GPU's kernels take these from the host's memory too.
_ANYWHERE = {"indices", "scalars", "input_lengths", "target_lengths", "state_steps", "lr"}
_WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# They write these without saying so.
_STATISTICS = {"running_mean", "running_var"}

_drawing = threading.Lock()


class _Operator:
    def __init__(self, name: str) -> None:
        packet, _, overload = name.partition(".")
        self.overload = getattr(getattr(torch.ops.aten, packet), overload or "default")
        self.name, self.kernel = f"aten::{packet}", host_kernel(self.overload)
        schema = self.overload._schema
        self.parameters = [each.name for each in schema.arguments]
        self.outs = {each.name for each in schema.arguments if each.is_out}
        self.unread = self.outs | ({"self"} if packet in _OVERWRITING else set())
        self.written = {each.name for each in schema.arguments if each.is_write}
        self.written |= _STATISTICS if packet == "native_batch_norm" else set()
        takes_numbers = torch._C._should_allow_numbers_as_tensors(packet)
        self.tensors = {
            each.name
            for each in schema.arguments
            if str(each.type) == "Tensor" and not takes_numbers
        }
        self.moves = name in _MOVING
        self.draws = torch.Tag.nondeterministic_seeded in self.overload.tags
        self.waits = not _WAITING.isdisjoint(self.overload.tags) and packet != "index"


_operator = functools.cache(_Operator)


def _mapped(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_mapped(each, kind, change) for each in value)
    return change(value) if isinstance(value, kind) else value


def _found(value: Any, kind: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in _found(each, kind)]
    return [value] if isinstance(value, kind) else []


@contextlib.contextmanager
def _plainly() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), torch._C._DisableAutocast(), torch.no_grad():
        yield


def _next_seed(generator: Any) -> int:
    """Of the device's generator, which it advances."""
    driver.note("a GPU's random numbers: PyTorch's came from the host, as its seed decided")
    generator = generator or torch.cuda.default_generators[0]
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    # The host's generator takes 32 bits of a seed.
    return hash((generator.initial_seed(), offset)) % 2**32


class _Call:
    """All that an operator needs to run, now or in each launch of a graph."""

    def __init__(self, operator: _Operator, given: Mapping[str, Any]) -> None:
        self._operator = operator
        self._generator = given.get("generator")
        self._values = {
            name: _mapped(each, torch.Tensor, functools.partial(self._taken, name))
            for name, each in given.items()
            if name != "generator"
        }
        if "device" in given:
            self._values["device"] = HOST
        if "generator" in given:
            self._values["generator"] = None

    def _taken(self, name: str, tensor: Any) -> Any:
        if tensor.is_cuda:
            return Resident(tensor, name in self._operator.written)
        if name not in _ANYWHERE and (tensor.dim() > 0 or name in self._operator.written):
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"cuda:0 and {tensor.device}! (in argument {name} of {self._operator.name})"
            )
        return tensor.clone()

    def residents(self, wanted: Callable[[str], bool]) -> list[Resident]:
        return _found([each for name, each in self._values.items() if wanted(name)], Resident)

    def _run(self, value_of: Callable[[Resident], Any], seed: int) -> tuple[Any, list[Any]]:
        """Gives its result, and the tensors that it made or wrote."""
        operator = self._operator

        def out_for(resident: Resident) -> Any:
            return torch.empty(resident.shape, dtype=resident.dtype, device=HOST)

        values = {
            name: _mapped(each, Resident, out_for if name in operator.outs else value_of)
            for name, each in self._values.items()
        }
        with contextlib.ExitStack() as stack:
            if operator.draws:
                stack.enter_context(_drawing)
                stack.callback(torch.set_rng_state, torch.get_rng_state())
                torch.default_generator.manual_seed(seed)
            result = operator.kernel(**values)
        written = _found(
            [values[name] for name in values if name in operator.written], torch.Tensor
        )
        is_own = any(each.alias_info is not None for each in operator.overload._schema.returns)
        return result, written + ([] if is_own else _found(result, torch.Tensor))

    def rehearse(self) -> tuple[Any, list[Any]]:
        """For the shapes of its results. It changes nothing."""
        return self._run(lambda each: each.view().clone(), 0)

    def _moved_states(self, doubts: Mapping[Resident, Any]) -> Any:
        def states_of(each: Any) -> Any:
            known = doubts.get(each) if isinstance(each, Resident) else None
            return torch.full(each.shape, DEFINED, dtype=torch.uint8) if known is None else known

        kinds = Resident | torch.Tensor
        values = {name: _mapped(each, kinds, states_of) for name, each in self._values.items()}
        return self._operator.overload(**values)

    def _probe(self, doubts: Mapping[Resident, Any], round_: int, seed: int) -> list[Any]:
        try:
            return self._run(
                lambda each: undefined.probed(each.view(), doubts.get(each), round_), seed
            )[1]
        except (RuntimeError, IndexError):
            return []

    def perform(self, place: Callable[[list[Any]], list[Resident]]) -> Any:
        """`place` says where each tensor that it made or wrote belongs."""
        operator = self._operator
        seed = _next_seed(self._generator) if operator.draws else 0
        read = self.residents(lambda name: name not in operator.unread)
        doubts = {each: states for each in read if (states := each.states()) is not None}
        is_probed = bool(doubts) and not operator.moves
        probes = [self._probe(doubts, each, seed) for each in undefined.rounds() if is_probed]
        in_place = self.residents(lambda name: name in operator.written - operator.outs)
        starts = {
            each: [
                undefined.probed(each.view(), doubts[each], round_) for round_ in undefined.rounds()
            ]
            for each in in_place
            if is_probed and each in doubts
        }
        result, tensors = self._run(Resident.view, seed)
        for number, (home, tensor) in enumerate(zip(place(tensors), tensors, strict=True)):
            if home not in in_place:
                home.view().copy_(tensor)
            states = self._moved_states(doubts) if doubts and operator.moves else None
            if is_probed:
                others = [each[number] if each else None for each in probes]
                states = undefined.states_of(tensor, others, doubts.get(home), starts.get(home, ()))
            home.set_states(states, next(iter(doubts)).address if doubts else 0)
        return result


def _dispatch(operator: _Operator, given: Mapping[str, Any]) -> Any:
    call = _Call(operator, given)
    targets = _found([given[name] for name in given if name in operator.written], torch.Tensor)
    homes = call.residents(lambda name: name in operator.written)
    made: list[Any] = []

    def place(tensors: list[Any]) -> list[Resident]:
        for number, target in enumerate(targets):
            if target.shape != tensors[number].shape:
                homes[number] = Resident(target.resize_(tensors[number].shape), True)
        made.extend(torch.empty_like(each, device="cuda") for each in tensors[len(targets) :])
        homes.extend(Resident(each, True) for each in made)
        return homes

    replay = None
    if torch._C._cuda_isCurrentStreamCapturing():
        result, tensors = call.rehearse()
        place(tensors)
        replay = functools.partial(_replay, call, homes, operator.name)
    else:
        result = call.perform(place)
    used = call.residents(lambda name: name not in operator.written) + homes
    stream = torch._C._cuda_getCurrentRawStream(0)
    driver.submit(operator.name, [each.access() for each in used if each.size], stream, replay)
    if operator.waits:
        torch.cuda.current_stream().synchronize()
    returns = operator.overload._schema.returns
    fresh = iter(targets if any(each.alias_info is not None for each in returns) else made)
    return _mapped(result, torch.Tensor, lambda _: next(fresh)) if returns else None


def _replay(call: _Call, homes: list[Resident], name: str) -> None:
    try:
        with _plainly():
            call.perform(lambda _: homes)
    except Exception as error:
        # There is no caller to raise it in.
        driver.lack(f"{name} failed in a graph: {error}")


def run_on_host(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    operator = _operator(name)
    driver.note("PyTorch's own kernels: its operators ran on the host")
    with _plainly():
        given = dict(zip(operator.parameters, args, strict=False), **kwargs)
        # The dispatcher unwraps a number that C++ had wrapped in a tensor.
        for key in operator.tensors & given.keys():
            if isinstance(given[key], int | float | complex):
                like = _found(list(given.values()), torch.Tensor)[0]
                dtype = torch.result_type(like, given[key])
                # An integer wraps around on its way into a narrower type, as 0x80000000 does.
                first = torch.int64 if type(given[key]) is int and given[key] < 2**63 else dtype
                given[key] = torch.tensor(given[key], dtype=first, device=HOST).to(dtype)
        return _dispatch(operator, given)
