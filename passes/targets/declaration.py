"""What a back end declares. A declaration is read at start-up, so it imports nothing heavy."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ...support.devices.spaces import HOST_SPACES, Spaces
from ...support.errors import TegulaError, require, unknown
from ..reserved_names import DISPLACED

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.dialects.func import FuncOp

    from ...dialects.ccuo.contract import Contract
    from ...support.devices.cpu import Cpu
    from ...support.devices.interface import Loader
    from ...support.devices.listing import DeviceInfo
    from ...support.tensors.elements import Array, Element
    from ..loop.schedule import Kernel
    from .search_space import SearchSpace

Operators: TypeAlias = "Mapping[str, Collection[str]] | Callable[[type[Contract]], Collection[str]]"
Emit: TypeAlias = "Callable[[Sequence[FuncOp]], str]"

_STAGES: Mapping[str, Sequence[str]] = {
    "partition": (),
    "algorithms": (),
    "place": (),
    "shape": (),
    "fuse": ("fuse",),
    "schedule": (),
    "streams": (),
    "finish": (),
}


def _even_rate(*_: object) -> float:
    return 1


@dataclass(frozen=True)
class Schedules:
    """A back end's own schedules, which `cpu-schedule` and `npu-schedule` apply for tier 3."""

    apply: Callable[..., Kernel | None]
    """Takes a kernel and the machine's description. None leaves it to the generic schedule."""
    covers: Callable[[Kernel], bool] = lambda _: True
    """Whether a kernel is of a kind that `apply` knows."""
    prepare: Callable[[Kernel, Cpu], Kernel] = lambda kernel, _: kernel
    """The steps that come first on a CPU, also where the generic schedule follows."""
    product_rate: Callable[[Cpu, Element, Element, int, int, int], float] = _even_rate
    """Multiply-adds in a cycle of that CPU's core, for factors of these types and for M, K, N."""
    spaces: Sequence[SearchSpace] = ()
    """What `tegula tune` tries. The first that takes an operator has it."""
    device: str = ""
    """The kind of device, for which users register schedules of their own."""
    machine: Callable[[ModuleOp], Any] = lambda _: None
    """The description that a schedule gets. Measured results are kept by its fields."""
    places_last: bool = False
    """Whether every kernel is meant for the device, although it is placed only once it is made."""
    families: Sequence[Callable[..., Any]] = ()
    """Those of an NPU's overlay. Each takes a kernel and the machine, and may give a mapping."""
    uniform: Callable[..., Any] = lambda *_: None
    """The family that comes first on an overlay with a `window_tile`."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """A back end, as a package offers it through the entry point group `tegula.targets`."""

    name: str
    schema_version: int
    """The newest version of the operators' schema that it knows."""
    operators: Operators
    """The names of the types in which it runs an operator: by name, or a function of a contract."""
    layouts: Mapping[str, str | int] = field(default_factory=dict[str, str | int])
    """Options of `assign-layouts`."""
    stages: Mapping[str, Sequence[str]] | None = field(default_factory=dict[str, Sequence[str]])
    """Its passes at each stage of the pipeline. With None, the graph is not lowered."""
    link: Callable[[FuncOp], Callable[[Sequence[Array]], None]] | None = None
    """Makes a function of its buffers of each kernel that `negotiate` has placed on it."""
    compile: Callable[[Sequence[FuncOp]], bytes] | None = None
    """In place of `link`, for a device with memory of its own: the code of a program's kernels."""
    load: Loader | None = None
    """Takes what `compile` gave, perhaps from a file. Gives the device, and the kernels on it."""
    emit: Mapping[str, Emit] = field(default_factory=dict[str, "Emit"])
    """By the name of a language: gives the source code of kernels that are placed on it."""
    auto_schedule: Callable[..., Kernel] | None = None
    """For `Kernel.auto_schedule`. Takes a kernel, a module with its device, and `reassociate`."""
    schedules: Callable[[], Schedules] = lambda: Schedules(lambda *_, **__: None)
    """Imports them on demand. A back end of another package uses `stages` instead."""
    bindings: Sequence[str] = HOST_SPACES.bindings
    """What the loops of its kernels may be bound to."""
    memory_spaces: Sequence[str] = HOST_SPACES.memory_spaces
    """What the buffers of its kernels may be in."""
    precision: str = "keep"
    activations: str = "auto"
    """What narrow weights meet unless the user chooses: `float`, if bytes are no faster."""
    takes_any_size: bool = False
    """Whether its kernels may have extents that only a call decides."""
    sources: Sequence[Path] = ()
    """The files with its kernels and schedules, or folders of them."""
    certificate: Path | None = None
    peak: Callable[[Element], tuple[str, float]] | None = None
    """A name, and operations per second. By default those of one of the host's cores."""
    simulated: bool = False
    available: Callable[[], bool] = lambda: True
    """Whether this machine has the device."""
    devices: Callable[[], Sequence[DeviceInfo]] | None = None
    """Those among which `device=` chooses, the best first. With none, it raises and says why."""
    descriptions: Collection[str] = ()
    """Names that `device=` takes too, to compile for a device that need not be here."""
    describe: Callable[[ModuleOp, str | None], None] | None = None
    """Writes into a module what passes need to know of the device that the user chose, if any."""
    priority: int = 1
    """`auto` takes the highest. That of `cpu` is 0."""

    def __post_init__(self) -> None:
        require(self.schema_version, int, "a target's schema_version must be a whole number")
        if not callable(self.operators):
            require(self.operators, Mapping, "a target's operators must map names to types")
        require(self.stages, Mapping | None, "a target's stages must map names to passes")
        require(self.emit, Mapping, "a target's emit must map names to functions")
        for name in "link", "compile", "load", "auto_schedule", "devices", "describe":
            if not ((given := getattr(self, name)) is None or callable(given)):
                raise TegulaError(f"a target's {name} must be a function, but is {given!r}")
        if bool(self.compile) != bool(self.load) or (self.link and self.load):
            raise TegulaError("a target has either link, or both compile and load")
        for stage in set(self.stages or ()).difference(_STAGES):
            raise unknown("stage", stage, _STAGES)
        for what, names in ("bindings", self.bindings), ("memory_spaces", self.memory_spaces):
            require(names, list | tuple, f"a target's {what} must be a list of names")
            for name in names:
                require(name, str, f"each of a target's {what} must be a name")

    @property
    def spaces(self) -> Spaces:
        return Spaces(self.bindings, self.memory_spaces)

    @property
    def device_name(self) -> str:
        """The `tegula.device` of its kernels, which is also the name of its stream and memory."""
        return self.name if self.link else self.name.removeprefix(DISPLACED)

    @property
    def takes_kernels(self) -> bool:
        """Whether kernels can be placed on it, which it then links or compiles."""
        return bool(self.link or self.compile)

    def type_names(self, contract: type[Contract]) -> Collection[str]:
        own = self.operators
        return own(contract) if callable(own) else own.get(contract.name, ())

    def types_of(self, contract: type[Contract]) -> list[Element]:
        """Those of the contract's types that it declares."""
        names = self.type_names(contract)
        return [element for element in contract.elements if element.name in names]

    def require_schema(self, version: int) -> None:
        if self.schema_version < version:
            knows = f"the back end '{self.name}' knows operator schema {self.schema_version}"
            notes = ["upgrade the back end, or choose another target"]
            raise TegulaError(f"{knows}, but the model has schema {version}", notes=notes)

    def passes(self, *, narrows: bool) -> list[str]:
        """What follows `set-target`. Each pass leaves alone what is already lowered."""
        narrowing = ["lower-precision"] if narrows else []
        if self.stages is None:
            return ["convert-inputs", *(["recognize", *narrowing] if narrows else [])]
        place = ["negotiate"] if self.takes_kernels else []
        streams = ["assign-streams"] if self.load else []
        own = {**_STAGES, "place": place, "streams": streams, **self.stages}
        layouts = " ".join(f"{option}={value}" for option, value in self.layouts.items())
        cse = "cse{lowered=false}"
        passes = [
            "convert-inputs",
            "raise-kernels",
            *["recognize", *narrowing, *own["partition"], "decompose{keep=conv}"],
            *own["algorithms"],
            f"assign-layouts{{{layouts}}}" if layouts else "assign-layouts",
            *["decompose", "simplify", "fold-constants", cse, "merge-siblings"],
            *[*own["place"], "use-tuning", *own["shape"], cse, *own["fuse"]],
            *["ccuo-to-tile", "apply-schedules", *own["schedule"]],
            *["cpu-schedule", "prepack-weights", "hoist-scratch", "update-in-place"],
            *[*own["streams"], "plan-memory", *own["finish"], "check-programs"],
            "tile-to-vector",
        ]
        return [text.replace("$narrows", str(narrows).lower()) for text in passes]


def every_type(contract: type[Contract]) -> list[str]:
    return [element.name for element in contract.elements]
