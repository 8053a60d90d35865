"""The two ways to run an agent's arithmetic: call by call, or as CUDA graphs that the host never waits for.

Both take arrays and a seed for the noise, so given the same they do the same.
"""

import copy
import gc
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from otc_agents.agent.replay import Batch
from otc_agents.agent.update import Update, copy_weights

Pending = Callable[[], np.ndarray]  # waits for a result

_URGENT = -1  # a stream's priority


class Plain:
    lag = 0  # how many results are best left pending

    def __init__(self, update: Update) -> None:
        self.update, self.device = update, update.online.support.device
        self.actor = update.working
        self.learning_noise = torch.zeros(3, update.online.noise_size, device=self.device)
        self.acting_noise = torch.zeros(update.online.noise_size, device=self.device)
        self._generator = torch.Generator(self.device)

    def learn(self, seed: int, rate: float, batch: Batch) -> Pending:
        inputs = [torch.as_tensor(part, device=self.device) for part in _inputs(rate, batch)]
        return self.update(self._draw(self.learning_noise, seed), *inputs).cpu().numpy

    def best_actions(self, seed: int, observations: np.ndarray) -> np.ndarray:
        return self.actor.play(observations, self._draw(self.acting_noise, seed))

    def refresh(self) -> None:
        """Makes it act and learn with the online network's weights as they are now."""
        self.update.refresh()

    def _draw(self, noise: Tensor, seed: int) -> Tensor:
        return noise.normal_(generator=self._generator.manual_seed(seed))


class Graphed(Plain):
    """Learns on the device's usual stream. Acts on another, with weights from before the latest round of updates."""

    lag = 8

    def __init__(self, update: Update, observations: np.ndarray) -> None:
        """`observations` are the most that it will act on at once."""
        super().__init__(update)
        self.actor = actor = copy.deepcopy(update.working).requires_grad_(False)
        self._acting_stream = torch.cuda.Stream(self.device, priority=_URGENT)
        self._has_acted = True
        size = update.settings.batch_size
        stacks, numbers = np.zeros((size, *observations.shape[1:]), observations.dtype), np.zeros(size, np.float32)
        # A loss that is not finite changes nothing, so rehearsing on this batch teaches nothing.
        void = Batch(stacks, np.zeros(size, np.int64), numbers, numbers, stacks, numbers + np.nan)
        learning_noise, acting_noise = self.learning_noise, self.acting_noise
        self._learn = _Graph(lambda *inputs: update(learning_noise, *inputs), _inputs(0, void), self.device)
        self._act = _Graph(partial(actor.best_actions, noise=acting_noise), [observations], self.device, _URGENT)
        self._catch_up()

    def learn(self, seed: int, rate: float, batch: Batch) -> Pending:
        if self._has_acted:
            self._catch_up()
        if len(batch.actions) != self.update.settings.batch_size:
            return super().learn(seed, rate, batch)
        self._draw(self.learning_noise, seed)
        return self._learn(_inputs(rate, batch))

    def best_actions(self, seed: int, observations: np.ndarray) -> np.ndarray:
        self._has_acted = True
        with torch.cuda.stream(self._acting_stream):
            self._draw(self.acting_noise, seed)
            return self._act([observations])()[: len(observations)]

    def refresh(self) -> None:
        super().refresh()
        self._catch_up()

    def _catch_up(self) -> None:
        """Acting will wait for this copy, but not for the updates that are queued after it."""
        copy_weights(self.update.working_weights, self.actor.parameters())
        self._acting_stream.wait_stream(torch.cuda.current_stream(self.device))
        self._has_acted = False


class _Graph:
    """A function's kernels, recorded once. Each call fills the inputs that they read, and queues them all."""

    def __init__(
        self, function: Callable[..., Tensor], examples: Sequence[np.ndarray], device: torch.device, priority: int = 0
    ) -> None:
        """Kernels keep the priority of the stream that recorded them."""
        self.device, self.graph = device, torch.cuda.CUDAGraph()
        self.inputs = [torch.tensor(example, device=device) for example in examples]
        # Graphs that were recorded on one stream share cuBLAS's workspace, and so could not run together.
        self.side = torch.cuda.Stream(device, priority=priority)
        self.side.wait_stream(torch.cuda.current_stream(device))
        gc.collect()  # freeing an old graph would break the recording
        with torch.cuda.stream(self.side):
            for _ in range(3):  # libraries set themselves up on their first calls, which cannot be recorded
                function(*self.inputs)
            with torch.cuda.graph(self.graph, stream=self.side):
                self.output = function(*self.inputs)

    def __call__(self, arrays: Sequence[np.ndarray]) -> Pending:
        stream = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self.side):  # so this batch travels while the one before is worked on
            arrived = [torch.from_numpy(array).pin_memory().to(self.device, non_blocking=True) for array in arrays]
        stream.wait_stream(self.side)
        for fixed, fresh in zip(self.inputs, arrived, strict=True):
            fixed[: len(fresh)].copy_(fresh)
            fresh.record_stream(stream)
        self.graph.replay()
        result, done = self.output.to("cpu", non_blocking=True, copy=True), stream.record_event()

        def wait() -> np.ndarray:
            done.synchronize()
            return result.numpy().copy()  # which frees the pinned memory

        return wait


def _inputs(rate: float, batch: Batch) -> list[np.ndarray]:
    return [np.array([rate], np.float32), *batch]
