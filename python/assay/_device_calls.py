"""One call of a Python kernel on CUDA tensors, in the buffers that the server has placed."""

import sys
from typing import Any

import torch

from . import _core
from ._arrays import bits_of, from_bits, is_torch, torch_dtype
from ._callables import Subject
from ._calls import Caller, Port, Server, abandoned, unsupported


def warm_up() -> None:
    """What each child would otherwise do again."""
    torch.zeros(1, device="cuda").add_(1).item()
    # Each child says for itself what it does not claim.
    sys.modules["assay_device.driver"].note.cache_clear()
    if triton := sys.modules.get("triton"):
        triton.runtime.cache.triton_key()
        triton.runtime.driver.active.get_current_target()


class _Candidates:
    """An autotuner may choose any of its configurations, so each call is told which."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._number = 0
        self._choices: dict[str, int] = {}
        self._times = False

    def start_call(self, number: int, is_whole: bool) -> None:
        self._number, self._choices, self._times = number, {}, is_whole
        if triton := sys.modules.get("triton"):
            tuners = triton.runtime.autotuner.Autotuner
            tuners.run = lambda tuner, *args, **kwargs: self._run(triton, tuner, args, kwargs)

    @staticmethod
    def _launch(tuner: Any, config: Any, args: Any, kwargs: Any, is_timed: bool) -> Any:
        """A tuner's timing launches come first, and only its hooks undo what those did."""
        named = {**tuner.nargs, **kwargs, **config.all_kwargs()}
        if is_timed:
            if config.pre_hook is not None:
                config.pre_hook(named)
            tuner.pre_hook(named)
            tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            tuner.post_hook(named, exception=None)
            tuner.pre_hook(named, reset_only=True)
        if config.pre_hook is not None:
            config.pre_hook(named)
        return tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    def _run(self, triton: Any, tuner: Any, args: Any, kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        for passed_over in range(len(configs)):
            config = tuner.best_config = configs[(self._number + passed_over) % len(configs)]
            chosen = ", ".join(f"{key}={value}" for key, value in config.kwargs.items())
            self._choices[f"{chosen}, num_warps={config.num_warps}".lstrip(", ")] = len(configs)
            reply = self._server.reply()
            reply.candidates, reply.candidate = (
                max(self._choices.values()),
                "; ".join(self._choices),
            )
            try:
                return self._launch(tuner, config, args, kwargs, self._times and len(configs) > 1)
            except (
                triton.runtime.errors.OutOfResources,
                triton.runtime.errors.PTXASError,
                triton.compiler.errors.CompileTimeAssertionFailure,
            ):
                # The autotuner passes over these too.
                if passed_over + 1 == len(configs):
                    raise
        raise ValueError("the autotuner has no configuration")


class _DevicePort(Port):
    def __init__(self, buffer: _core.Buffer, number: int, address: int) -> None:
        self.buffer, self.number, self._address = buffer, number, address

    def argument(self, _: bool) -> Any:
        buffer = self.buffer
        if min(buffer.strides, default=0) < 0:
            raise unsupported(f"PyTorch cannot take the negative strides of '{buffer.name}'")
        device = torch.device("cuda", 0)
        storage = torch._C._construct_storage_from_data_pointer(self._address, device, buffer.size)
        tensor = torch.empty(0, dtype=torch_dtype(buffer.type), device=device)
        return tensor.set_(storage, 0, buffer.shape, buffer.strides)


class DeviceCaller(Caller):
    has_a_gpu = True

    def __init__(self, subject: Subject, server: Server) -> None:
        super().__init__(subject, server)
        self._candidates = _Candidates(server)
        self._is_sparse = False
        self._adopted: list[Any] = []
        if isinstance(server, _core.DeviceServer):
            # `torch.empty` then fills its memory, which may hold the last call's right result.
            torch.use_deterministic_algorithms(True, warn_only=True)
        # They were made where there was no GPU to put them on.
        for tensor in subject.tensors:
            tensor.data = tensor.data.cuda()
            # This one may have been meant for the host.
            tensor.numpy = lambda tensor=tensor, **options: tensor.cpu().numpy(**options)

    def _begin(self, request: _core.Request) -> list[Port]:
        self._candidates.start_call(request.candidate, not request.sparse)
        self._is_sparse, self._adopted = request.sparse, []
        places = enumerate(zip(request.buffers, self._server.begin(request, True), strict=True))
        return [_DevicePort(buffer, number, address) for number, (buffer, address) in places]

    def _end(self, ports: list[Port], returned: Any) -> _core.Reply:
        torch.cuda.synchronize()
        for port, result in self._results(ports, returned):
            assert isinstance(port, _DevicePort)
            self._keep(port, result)
        return self._server.end(True)

    def _keep(self, port: _DevicePort, result: Any) -> None:
        home = port.argument(True)
        if not is_torch(result):
            result = from_bits(bits_of(result).copy(), port.buffer.type, True)
        result = result.detach().resolve_conj().resolve_neg()
        if (
            result.is_cuda
            and result.data_ptr() == home.data_ptr()
            and result.stride() == home.stride()
        ):
            return
        if result.is_cuda and home.is_contiguous() and not port.buffer.is_input and result.numel():
            result = result.contiguous()
            if self._is_sparse and result.storage_offset():
                result = result.clone()
            self._adopted.append(result)
            self._server.adopt(port.number, result.data_ptr())
        elif self._is_sparse and not home.is_contiguous():
            raise abandoned()
        else:
            home.copy_(result)
