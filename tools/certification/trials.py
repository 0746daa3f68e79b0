"""One job of a run: compile some programs as one module, and try it on several draws of inputs."""

import functools
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...backends.runtime.programs import Program
from ...backends.runtime.report import Launch
from ...dialects.ccuo.contract import Arrays, Draw, Inlinable
from ...dialects.ccuo.ops import contract_named
from ...dialects.program.module import allow_flushing
from ...driver.compiler import compiled
from ...driver.pipelines import forcing_npu, standard_pipeline
from ...driver.registry import target_named
from ...driver.runner import Runner
from ...driver.specializing import Attempt
from ...passes.targets.certificate import CaseCount, Failure
from ...passes.targets.choice import device_of
from ...passes.targets.declaration import Target
from ...support.devices.npu import NPUS
from ...support.errors import TegulaError, crash
from ...support.maths.shapes import ceil_div
from ...support.tensors.arrays import have_same_bits
from ...support.tensors.elements import Element
from .specimens import Specimen, module_of, node_name
from .suites import BIT_FOR_BIT, INPUTS, PARITY, STRESS, drawn, large_programs

_THREADS = 2  # So that loops that are bound to threads are divided, on any machine.
_DEDICATE = "npu-dedicate"
_large_programs = functools.cache(large_programs)


@dataclass(frozen=True)
class Outcome:
    tally: CaseCount
    failure: Failure | None
    device: str | None = None
    """The name and driver of the one that it ran on."""


def built(
    target: Target,
    programs: Sequence[Specimen],
    threads: int,
    *skipped: str,
    device: str | None = None,
    dedicates: bool | None = None,
) -> tuple[Program, list[slice]]:
    """In the programs' own types, untuned, and with all on the device that can be there.

    `dedicates` says whether an NPU's matmuls get its GEMM design. By default cost decides.
    """
    passes = standard_pipeline(target.name, "keep", device=device)
    names = {each.name for each in passes}
    passes = passes.skip(*names.intersection(["use-tuning"]), *skipped)
    passes = forcing_npu(passes) if "npu-place" in names else passes
    if dedicates is not None and _DEDICATE in names:
        passes = passes.skip(_DEDICATE)
        if dedicates:
            passes = passes.insert(f"{_DEDICATE}{{always=true}}", before="npu-pad")
    module, outputs = module_of(programs)
    allow_flushing(module)  # So that the instructions for bf16 are tried.
    runner = Runner(on_remark=lambda remark: None)
    return compiled(module, passes, runner, Attempt(), threads), outputs


def _is_gated(target: Target, launch: Launch) -> bool:
    """The host can do without its tier-3 kernels, and another device without any of its own."""
    return launch.device == target.device_name and (launch.tier == 3 or target.name != "cpu")


def _own_kernels(target: Target, program: Program) -> list[str]:
    """The operators that name its gated kernels: those that bring the loops, if any does."""
    names: set[str] = set()
    for launch in program.report.launches:
        if _is_gated(target, launch):
            anchors = [x for x in launch.operators if not issubclass(contract_named(x), Inlinable)]
            names.update(anchors or launch.operators)
    return sorted(names)


@dataclass(frozen=True)
class Trial:
    """`size` is the least number of cases for `parity`, and else the place of a large program."""

    target: str
    suite: str
    subject: str
    type: str
    size: int
    seed: int
    device: str | None = None

    @property
    def key(self) -> str:
        return f"{self.suite} {self.subject} {self.type} {self.size}"

    def _draw(self, number: int) -> Draw:
        rng = np.random.default_rng([self.seed, zlib.crc32(self.key.encode()), number])
        return Draw(Element.named(self.type), rng)

    def _samples(self, number: int) -> list[Specimen]:
        return [Specimen(*x) for x in contract_named(self.subject).samples(self._draw(number))]

    def _draws(self) -> Iterator[list[Specimen]]:
        """The same programs each time, with other inputs."""
        if self.suite == PARITY:
            yield (first := self._samples(0))
            for number in range(1, max(ceil_div(self.size, len(first)), 2)):
                yield self._samples(number)
        else:
            program = _large_programs()[self.size].make(draw := self._draw(0))
            yield from ([drawn(program, inputs, draw.rng)] for inputs in INPUTS)

    def lost(self, problem: str) -> Outcome:
        """Nothing says which kernel crashed or hung, so it is the one that this is meant for."""
        needs = self.subject if self.suite == PARITY else _large_programs()[self.size].needs
        names = self.suite, self.subject, self.type
        return Outcome(CaseCount(*names, 1, 1, 0, 1), Failure(*names, problem, [needs]))

    def __call__(self) -> Outcome:
        target, draws = target_named(self.target), list(self._draws())
        if any([x.specs for x in own] != [x.specs for x in draws[0]] for own in draws):
            raise TegulaError("the shapes of its samples must not depend on the draw")
        build = functools.partial(built, target, draws[0], _THREADS, device=self.device)
        program, outputs = build(dedicates=False)
        has_two_designs = target.name in NPUS and (self.suite, self.subject) == (STRESS, "matmul")
        builds = [program, build(dedicates=True)[0]] if has_two_designs else [program]
        judge: Callable[[Specimen, Arrays], str | None] = Specimen.violation
        if self.subject == BIT_FOR_BIT:
            apart, _ = build("fuse.chains", dedicates=False)
            judge = functools.partial(_unlike, apart)
        problems: list[str] = []
        for (number, programs), runnable in itertools.product(enumerate(draws), builds):
            results = _run(runnable, programs)
            inputs = f"draw {number}" if self.suite == PARITY else f"{INPUTS[number]} inputs"
            for each, own in zip(programs, outputs, strict=True):
                if problem := results if isinstance(results, str) else judge(each, results[own]):
                    problems.append(f"with {inputs} of {each.shapes}: {problem}")
        names, kernels = (self.suite, self.subject, self.type), _own_kernels(target, program)
        counts = len(outputs), *_places(target, program.report.launches, len(outputs))
        cases, tier3, on_device, on_host = (count * len(draws) for count in counts)
        tally = CaseCount(*names, len(outputs), cases, tier3, len(problems), on_device, on_host)
        failure = Failure(*names, problems[0], kernels) if problems else None
        device = device_of(target, self.device)
        return Outcome(tally, failure, device and device.identity)


def _places(target: Target, launches: Sequence[Launch], programs: int) -> tuple[int, int, int]:
    """How many of a module's programs reach tier 3, run only on the device, and need the host."""
    kernels = [launch for launch in launches if launch.operators]
    own = [[x for x in kernels if node_name(n) in x.nodes] for n in range(programs)]
    tier3 = sum(any(x.tier == 3 and x.device == target.device_name for x in each) for each in own)
    on_host = sum(any(x.device != target.device_name for x in each) for each in own)
    return tier3, sum(map(bool, own)) - on_host, on_host


def _run(program: Program, programs: Sequence[Specimen]) -> Arrays | str:
    try:
        return program.run([np.array(x, order="C") for each in programs for x in each.inputs])[0]
    except Exception as error:
        failure = error if isinstance(error, TegulaError) else crash("it", error)
        return ": ".join([failure.message, *failure.notes[:1]])


def _unlike(unfused: Program, program: Specimen, results: Arrays) -> str | None:
    """A NaN must be one in both, but its payload is the hardware's choice."""
    if isinstance(apart := _run(unfused, [program]), str):
        return apart
    ours, theirs = (np.where(np.isnan(x[0]), np.float32("nan"), x[0]) for x in (results, apart))
    if have_same_bits(ours, theirs):
        return None
    return f"{(ours.view(np.uint32) != theirs.view(np.uint32)).sum()} elements differ when unfused"
