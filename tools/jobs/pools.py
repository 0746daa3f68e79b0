"""Where jobs run: in local processes, or on a Dask cluster."""

import functools
import importlib
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from ...passes.loop.tuning.store import machine_name
from ...support.devices.cpu import cpu_named
from ...support.errors import TegulaError
from .processes import Processes, run_on_this_machine
from .worker import Job

_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class JobPool:
    """`machine` names the kind of machine that its workers have."""

    submit: Callable[[Job[Any]], Future[Any]]
    size: Callable[[], int]
    machine: str


def own_machine(cpu: str) -> str:
    return machine_name(cpu_named(cpu))


@contextmanager
def _local_pool(count: int, name: Callable[[], str]) -> Generator[JobPool]:
    processes = Processes(count)
    try:
        yield JobPool(processes.submit, lambda: count, name())
    finally:
        processes.stop()


@contextmanager
def _cluster_pool(address: str, name: Callable[[], str], *, measures: bool) -> Generator[JobPool]:
    """Dask runs a job again elsewhere if its worker dies."""
    try:
        distributed: Any = importlib.import_module("distributed")
    except ImportError:
        raise TegulaError("a cluster needs Dask: pip install 'tegula[cluster]'") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TegulaError(f"cannot reach the scheduler: {error}", address) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            machines = sorted(set(client.run(name).values()))
        except (OSError, ImportError) as error:
            raise TegulaError(f"the cluster needs workers with Tegula: {error}", address) from None
        if measures and len(machines) > 1:
            raise TegulaError(
                f"the workers have different machines: {', '.join(machines)}", address
            )
        executor = client.get_executor(pure=False)
        try:
            yield JobPool(
                lambda job: executor.submit(run_on_this_machine, job),
                lambda: max(len(client.nthreads()), 1),
                machines[0],
            )
        finally:
            executor.shutdown(wait=False)


def open_pool(
    scheduler: str | None,
    processes: int,
    cpu: str,
    *,
    measures: bool,
    name: Callable[[], str] | None = None,
) -> AbstractContextManager[JobPool]:
    """On this `scheduler`'s cluster, or else local. If it `measures`, its machines must be alike.

    A worker tells its machine by calling `name`. By default that is the name of its CPU.
    """
    name = name or functools.partial(own_machine, cpu)
    if scheduler:
        return _cluster_pool(scheduler, name, measures=measures)
    return _local_pool(processes, name)
