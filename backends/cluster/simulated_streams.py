"""Runs a program's streams as processes of the event engine. Time is in simulated seconds."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ...dialects.program.exchanges import stretches
from ...dialects.task.events import RecordOp, WaitOp
from ...dialects.task.exchanges import ReceiveOp, SendOp, TransferOp, device_behind
from ...dialects.task.ops import CopyOp, LaunchOp, device_of
from ...dialects.task.workload import Products, products_of
from ...support.devices.cluster import Cluster
from ...support.devices.npu import NPUS
from ...support.errors import DesignFault, TegulaError
from ...support.ir.locations import blaming, source_location
from ...support.units import duration
from ..npu.simulator import Settings
from ..npu.simulator.deadlock import Deadlock, waits_from
from ..npu.simulator.engine.events import Activity, ControlProcess, Engine, Process, wake
from ..runtime.frames import RunFrame
from ..runtime.plan import Routine, Step
from ..runtime.report import LINK, Launch, Timing
from .costs import cost_of
from .links import Awaited, LinkChannel


class _Task(NamedTuple):
    """`ends` are the devices that it moves bytes from and to."""

    op: Operation
    steps: Sequence[Step]  # Only its own, but executors take several.
    ends: tuple[str, str]
    products: Products | None


def _ends(op: Operation, here: str) -> tuple[str, str]:
    match op:
        case CopyOp():
            return device_of(op.source), device_of(op.destination)
        case SendOp():
            return here, op.peer.data
        case ReceiveOp():
            return op.peer.data, here
        case _:
            return here, here


class ClusterStreams(Routine):
    """Each run reads `cluster`, so one with the same names but other figures may take its place."""

    def __init__(self, ops: Sequence[Operation], steps: Sequence[Step], cluster: Cluster) -> None:
        self.cluster, self.steps = cluster, list[Step]()
        self._streams = defaultdict[str, list[_Task]](list)
        for op, step in zip(ops, steps, strict=True):
            stream, products = step.launch.stream, products_of(op)
            with blaming(op):
                ends = _ends(op, device_behind(stream))
                device, _ = map(cluster.device, ends)  # Refuses an unknown one.
            self._streams[stream].append(_Task(op, [step], ends, products))
            if isinstance(op, LaunchOp) and step.launch.device not in NPUS:
                at_most = cost_of(step.launch, products, products.batch if products else 1, device)
                step = dataclasses.replace(step, launch=at_most.describing(step.launch))
            self.steps.append(step)

    def __call__(self, frame: RunFrame) -> list[Timing]:
        return _SimulatedRun(self._streams, self.cluster, frame).timings()


class _SimulatedRun:
    def __init__(self, streams: dict[str, list[_Task]], cluster: Cluster, frame: RunFrame) -> None:
        self._streams, self._cluster, self._frame = streams, cluster, frame
        self._engine = Engine(Settings(), len(streams) + 1)
        self._processes = {x: ControlProcess(f"stream '{x}'", None, self._engine) for x in streams}
        self._channels: dict[tuple[str, str], LinkChannel] = {}
        self._happened, self._events = set[int](), dict[int, Awaited]()
        self._spans: list[tuple[float, Timing]] = []
        self._last_on_link: dict[str, tuple[float, Timing]] = {}

    def timings(self) -> list[Timing]:
        for stream, process in self._processes.items():
            process.start(self._work(self._streams[stream]))
        self._engine.drain()
        self._check_end()
        horizon = 0.0
        for start, timing in self._spans:
            timing.overlap, horizon = horizon - start, max(horizon, start + timing.seconds)
        return [timing for _, timing in self._spans]

    def _check_end(self) -> None:
        stuck = [(x, x.waiting) for x in self._processes.values() if x.waiting]
        if stuck:
            first, (_, op) = min(stuck, key=lambda each: each[1][0].cause == "event")
            when = f"after {duration(self._engine.now)} of simulated time"
            message = f"deadlock {when}: no stream of the cluster can move"
            raise Deadlock(message, source_location(op), waits_from(first)[0])
        for channel in self._channels.values():
            if channel.unclaimed:
                raise DesignFault(f"nothing receives {channel.unclaimed} bytes in {channel.title}")

    def _work(self, tasks: Sequence[_Task]) -> Activity:
        for task in tasks:
            op, step = task.op, task.steps[0]
            if isinstance(op, TransferOp):
                yield from self._transfer(task, op)
            elif isinstance(op, RecordOp):
                self._happened.add(step.kernel)
                if step.kernel in self._events:
                    wake(self._events[step.kernel])
            elif isinstance(op, WaitOp):
                if step.kernel not in self._happened:
                    yield self._event(step.kernel, op), op
            else:
                yield self._execute(task)

    def _event(self, number: int, wait: WaitOp) -> Awaited:
        record = wait.event.owner
        assert isinstance(record, RecordOp)
        explanation = "an event", [self._processes[record.stream]]
        return self._events.setdefault(number, Awaited("event", lambda: explanation))

    def _execute(self, task: _Task) -> float:
        """Gives its seconds. What has no model, such as the host's branches, is only measured."""
        (step,), frame, products = task.steps, self._frame, task.products
        used = products.batch if products else 1
        if products and products.ids >= 0:
            used = int(np.count_nonzero(frame.arrays[step.slots[products.ids]] >= 0))
        timings = step.executor.run(task.steps, frame)
        if isinstance(task.op, CopyOp):
            link, size = self._cluster.link(*task.ends), frame.arrays[step.slots[0]].nbytes
            self._note_bytes(task, seconds := size / link.bytes_per_second, size)
            return seconds + link.latency_seconds
        if isinstance(task.op, LaunchOp) and step.launch.device not in NPUS:
            cost = cost_of(step.launch, products, used, self._cluster.device(task.ends[0]))
            if not frame.mode.timed:
                return cost.seconds
            timings = [Timing(cost.describing(step.launch), cost.seconds, simulated=True)]
        self._spans += [(self._engine.now, timing) for timing in timings]
        return sum(timing.duration for timing in timings if timing.simulated)

    def _transfer(self, task: _Task, op: TransferOp) -> Activity:
        first, second = map(self._frame.arrays.__getitem__, task.steps[0].slots)  # Reads first.
        rows, table = (first, second) if isinstance(op, SendOp) else (second, first)
        try:
            places = stretches(rows, table[op.entry.value.data])
        except TegulaError as error:
            raise error.at(source_location(op)) from None
        if not places:
            return iter(())
        channel = self._channel(task.ends)
        if not isinstance(op, SendOp):
            return channel.receive(places, op)
        return channel.send(b"".join(places), op, partial(self._note_bytes, task))

    def _channel(self, ends: tuple[str, str]) -> LinkChannel:
        def users(*, sending: bool) -> list[Process]:
            return [
                self._processes[stream]
                for stream, tasks in self._streams.items()
                for task in tasks
                if task.ends == ends and isinstance(task.op, TransferOp)
                if isinstance(task.op, SendOp) == sending
            ]

        if ends not in self._channels:
            title, link = "the link from '{}' to '{}'".format(*ends), self._cluster.link(*ends)
            self._channels[ends] = LinkChannel(
                self._engine, link, title, lambda: users(sending=True), lambda: users(sending=False)
            )
        return self._channels[ends]

    def _note_bytes(self, task: _Task, seconds: float, size: int) -> None:
        """Pieces that follow each other on a link without a gap are one span."""
        if not self._frame.mode.timed:
            return
        own, stream, now = task.steps[0].launch, "{} -> {}".format(*task.ends), self._engine.now
        end, last = self._last_on_link.get(stream, (None, None))
        if last and end == now and last.launch.kernel == own.kernel:
            last.seconds += seconds
            last.launch = dataclasses.replace(last.launch, bytes=last.launch.bytes + size)
        else:
            launch = Launch(own.kernel, (), LINK, 1, own.origin, bytes=size, stream=stream)
            self._spans.append((now, last := Timing(launch, seconds, simulated=True)))
        self._last_on_link[stream] = now + seconds, last
