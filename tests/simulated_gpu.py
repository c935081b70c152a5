"""A stand-in for a CUDA device, on which the GPU path runs with real values and no GPU.

Its tensors say that they are on `cuda:0`, so the library takes its GPU branches, and torch applies
CUDA's autocast rules. The CPU's kernels compute the values. As on a real device, operands must not
mix devices, numpy cannot read a tensor, and a captured graph replays the recorded kernels on the
recorded memory and may not wait for the host.

It cannot show how CUDA's own kernels round, how fast they are, or how much memory they take.
"""

import ctypes
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

aten = torch.ops.aten
GPU, CPU = torch.device("cuda:0"), torch.device("cpu")
# To torch's C++ the tensors are XLA's. CUDA's autocast takes those, and they need no streams.
_INSIDE = torch.device("xla:0")
_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCUDA)
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_TRANSFERS = {aten.copy_, aten._to_copy}
_ASKS_THE_DEVICE = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


class OnGpu(torch.Tensor):
    """`on_cpu` is the tensor behind it."""

    device, is_cuda = GPU, True
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=_INSIDE,
            _extra_dispatch_keys=_AUTOCAST,
        )
        tensor.on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnGpu({self.on_cpu!r})"


class _Graph:
    def __init__(self):
        self.kernels = []

    def replay(self):
        _device.replays += 1
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for function, args, kwargs, outputs in self.kernels:
                results = _leaves([function(*args, **kwargs)])
                if not function._schema.is_mutable:
                    for output, result in zip(outputs, results, strict=True):
                        if isinstance(output, torch.Tensor) and output is not result:
                            output.copy_(result)


_device = SimpleNamespace(graph=None, sync_mode=0, replays=0)


def _leaves(values):
    return [x for each in values for x in (each if isinstance(each, list | tuple) else [each])]


def _mapped(change, value):
    if isinstance(value, list | tuple):
        return type(value)([_mapped(change, each) for each in value])
    return change(value) if isinstance(value, torch.Tensor) else value


def _run(function, args, kwargs):
    tensors = [x for x in _leaves([*args, *kwargs.values()]) if isinstance(x, torch.Tensor)]
    wrappers = {id(each.on_cpu): each for each in tensors if isinstance(each, OnGpu)}
    to_gpu = bool(wrappers) if kwargs.get("device") is None else kwargs["device"] != CPU
    if not (wrappers or to_gpu):
        return function(*args, **kwargs)
    _check(function, args, tensors, to_gpu)
    plain = _mapped(_behind, args)
    named = {k: CPU if k == "device" else _mapped(_behind, v) for k, v in kwargs.items()}
    if torch.Tag.inplace_view in function.tags:  # a recorded kernel keeps the shape that it saw
        args[0].on_cpu = function(plain[0].view(plain[0].shape), *plain[1:], **named)
        return return_and_correct_aliasing(function, args, kwargs, args[0])
    result = function(*plain, **named)
    if _device.graph and not function.is_view:
        _device.graph.kernels.append((function, plain, named, _leaves([result])))
    if not to_gpu or (function is aten.copy_.default and id(result) not in wrappers):
        return result
    return _mapped(lambda x: wrappers[id(x)] if id(x) in wrappers else OnGpu(x), result)


def _behind(tensor):
    return getattr(tensor, "on_cpu", tensor)


def _check(function, args, tensors, to_gpu):
    kind, on_host = function.overloadpacket, [t for t in tensors if not isinstance(t, OnGpu)]
    arrays = [each for each in on_host if each.dim()]
    if kind in _INDEXING:  # a tensor on the GPU may have indices on the CPU, but not the reverse
        mixed = any(each is args[0] or each is args[-1] for each in arrays) or any(
            each.is_floating_point() for each in arrays
        )
    else:
        mixed = bool(arrays) and kind not in _TRANSFERS
    if mixed:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {function}")
    if _device.graph or _device.sync_mode:
        waits = arrays or (kind in _TRANSFERS and (on_host or not to_gpu))
        if kind in _INDEXING:
            waits = waits or any(i is not None and i.dtype == torch.bool for i in args[1])
        elif _ASKS_THE_DEVICE & set(function.tags):
            waits = True
        if waits:
            raise RuntimeError(f"called a synchronizing CUDA operation: {function}")


class _Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _Calls(TorchFunctionMode):
    """Turns `cuda` into the device that stands for it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def inside(x):
            return _INSIDE if isinstance(x, str | torch.device) and "cuda" in str(x) else x

        kwargs = {name: inside(value) for name, value in (kwargs or {}).items()}
        if function in (torch.Tensor.to, torch._C._nn._parse_to):
            args = map(inside, args)
        return function(*args, **kwargs)


@contextmanager
def _capturing(graph, stream):
    _device.graph = graph
    try:
        yield
    finally:
        _device.graph = None


@contextmanager
def _device_guard():
    """torch switches devices through a guard for each type. XLA borrows meta's, which is empty."""
    if sys.platform != "linux":
        pytest.skip("the simulated GPU needs torch's build for Linux")
    library, xla, meta = ctypes.CDLL(torch._C.__file__), 9, 14
    guards = (ctypes.c_void_p * (meta + 1)).in_dll(
        library, "_ZN3c104impl26device_guard_impl_registryE"
    )
    real, guards[xla] = guards[xla], guards[meta]
    try:
        yield
    finally:
        guards[xla] = real


@contextmanager
def simulated_gpu(capability=(9, 0)):
    """Inside the block there is one CUDA device. Yields an object that counts its `replays`."""
    stream = SimpleNamespace(wait_stream=lambda other: None)
    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_capability": lambda device=None: capability,
        "is_bf16_supported": lambda: True,  # as with torch's emulation
        "_lazy_init": lambda: None,
        "default_generators": (torch.default_generator,),
        "get_rng_state": lambda device: torch.get_rng_state(),
        "set_rng_state": lambda state, device: None,
        "device": lambda device: nullcontext(),
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "stream": lambda stream: nullcontext(),
        "CUDAGraph": _Graph,
        "graph": _capturing,
        "is_current_stream_capturing": lambda: _device.graph is not None,
        "get_sync_debug_mode": lambda: _device.sync_mode,
        "set_sync_debug_mode": lambda mode: setattr(_device, "sync_mode", mode),
    }
    torch.optim.AdamW([torch.zeros(1)])  # its imports must not see the device
    _device.replays = 0
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.enter_context(_device_guard())
        # A module's parameters must become `OnGpu`, and not just take over their data.
        stack.callback(torch.__future__.set_overwrite_module_params_on_conversion, False)
        torch.__future__.set_overwrite_module_params_on_conversion(True)
        stack.callback(torch._C._set_only_lift_cpu_tensors, torch._C._only_lift_cpu_tensors())
        torch._C._set_only_lift_cpu_tensors(True)
        stack.enter_context(_Kernels())
        stack.enter_context(_Calls())
        yield _device
