"""Recording a training step as a CUDA graph, which replays all of its kernels with one launch."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .step import Step

Learn = Callable[[Tensor], Tensor]

_WARM_UP_STEPS = 3


def captured_or_eager(step: Step) -> Learn:
    """`step` as a graph or, with a warning that gives the cause, `step` itself.

    Either way the model, the sampler and the optimiser are left as they were found.
    """
    before = {name: tensor.clone() for name, tensor in step.state().items()}
    learn: Learn = step
    with torch.cuda.device(step.train.device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Synchronization debug mode")
        cause = None
        try:
            learn = _capture(step)
        except RuntimeError as error:  # a bug in the step will raise again when it runs eagerly
            cause = str(error).strip().partition("\n")[0]
    if cause is not None:
        warnings.warn(
            "This training step cannot be captured as a CUDA graph, so it runs eagerly, which is "
            f"slower. The cause: {cause}",
            RuntimeWarning,
            stacklevel=2,
        )
    step.overwrite(before)
    return learn


def _capture(step: Step) -> Learn:
    numbers = torch.arange(step.batch_size, device=step.train.device)
    graph = torch.cuda.CUDAGraph()
    with _side_stream() as side:
        # Capture needs a few earlier steps, in which indexes and the optimiser's state are made.
        for _ in range(_WARM_UP_STEPS - 1):
            step(numbers)
        with _refusing_to_synchronize():  # the usual obstacle, found before a capture has begun
            step(numbers)
        step.optimizer.zero_grad()
        with torch.cuda.graph(graph, stream=side):
            total = step(numbers)

    def replay(batch: Tensor) -> Tensor:
        numbers.copy_(batch)
        graph.replay()
        return total.clone()

    return replay


@contextmanager
def _side_stream() -> Iterator[torch.cuda.Stream]:
    """This also puts the main stream back after a failed capture, which torch does not."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield side
    finally:
        main.wait_stream(side)


@contextmanager
def _refusing_to_synchronize() -> Iterator[None]:
    usual = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(usual)
