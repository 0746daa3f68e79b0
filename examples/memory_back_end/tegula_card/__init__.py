"""A back end whose device has memory of its own: a card, which NumPy simulates.

The card works only while the host waits for it. `CARD.counts` says what it has been asked to do.
"""

import json
import time
from collections import Counter, deque
from pathlib import Path

import numpy as np

import tegula
from tegula.passes import spec_of

OPERATORS = {"matmul": np.matmul, "add": np.add, "mul": np.multiply, "tanh": np.tanh}


class Card:
    """A `tegula.Accelerator`. Its memory is arrays of bytes that only its queues touch."""

    name = "simulated card"
    memory_bytes = 256 << 20
    max_allocation_bytes = 64 << 20

    def __init__(self):
        self.counts = Counter()

    def allocate(self, size):
        self.counts["bytes held"] += size
        return np.empty(size, np.uint8)

    def free(self, memory):
        self.counts["bytes held"] -= memory.size

    def queues(self, timed):
        return CardQueues(self.counts)


class CardQueues:
    """`tegula.Queues`. All streams share one queue, whose order satisfies every event."""

    def __init__(self, counts):
        self.counts, self.jobs, self.seconds = counts, deque(), 0

    def copy_in(self, stream, source, memory, offset):
        self.counts["bytes in"] += source.size
        self.jobs.append(lambda: np.copyto(memory[offset:][: source.size], source))

    def copy_out(self, stream, memory, offset, destination):
        self.counts["bytes out"] += destination.size
        self.jobs.append(lambda: np.copyto(destination, memory[offset:][: destination.size]))

    def copy(self, stream, memories, offsets, size, rows, strides):
        source, destination = (
            np.ndarray((rows, size), np.uint8, memory, offset, (stride, 1))
            for memory, offset, stride in zip(memories, offsets, strides, strict=True)
        )
        self.jobs.append(lambda: np.copyto(destination, source))

    def launcher(self, stream, kernel, blame):
        function = OPERATORS[kernel["operator"]]

        def launch(memories, offsets, sizes):
            buffers = zip(kernel["shapes"], memories, offsets, strict=True)
            *operands, result = (np.ndarray(x, np.float32, memory, at) for x, memory, at in buffers)
            if len(operands) < function.nin:  # A kernel takes an operand once, as for `x * x`.
                operands *= 2
            self.jobs.append(lambda: function(*operands, out=result))

        return launch

    def record(self, stream):
        self.jobs.append(event := lambda: None)
        return event

    def wait(self, stream, event):
        """The event is earlier in the queue already."""

    def synchronize(self, events):
        self.counts["waits"] += 1
        start = time.perf_counter()
        with np.errstate(all="ignore"):  # NaN and infinity are results like any other.
            while any(event in self.jobs for event in events):
                self.jobs.popleft()()
        self.seconds += time.perf_counter() - start

    def elapsed(self):
        seconds, self.seconds = self.seconds, 0
        return seconds


def compile_kernels(kernels):
    """The card's code is JSON, which a saved model holds."""
    code = [
        {
            "operator": kernel.attributes["task.operators"].data,
            "shapes": [spec_of(buffer).shape for buffer in kernel.args],
        }
        for kernel in kernels
    ]
    return json.dumps(code).encode()


CARD = Card()

TARGET = tegula.Target(
    name="card",
    schema_version=1,
    operators={name: ["f32"] for name in OPERATORS},
    compile=compile_kernels,
    load=lambda code, choice: (CARD, json.loads(code)),
    sources=[Path(__file__)],
    simulated=True,
)
