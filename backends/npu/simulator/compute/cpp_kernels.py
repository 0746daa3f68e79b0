"""The C++ kernels of one design, and the cores that run them."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from .....dialects.aie.array import CoreOp, DeviceOp
from .....support.devices.npu import Position
from .....support.ir.locations import blaming
from ...cpp.linking import KernelLibraries
from ...cpp.process import KernelHost
from ...cpp.signatures import check_signature
from ..engine.hazards import Hazards
from ..settings import Settings
from .connections import Connections
from .cpp_calls import CppCore, CppKernel
from .work import WorkLog


def _objects(op: Operation) -> list[str]:
    """The object files that a function or a core names."""
    one, several = op.get_attr_or_prop("link_with"), op.get_attr_or_prop("link_files")
    files = [one, *(several if isa(several, ArrayAttr) else ())]
    return [file.data for file in files if isinstance(file, StringAttr)]


class CppKernels:
    def __init__(
        self, device: DeviceOp, declared: list[func.FuncOp], settings: Settings, log: WorkLog
    ) -> None:
        self._npu, self._log = device.npu, log
        self._libraries = KernelLibraries(settings.sources, self._npu, settings.defines, declared)
        self._host = KernelHost(self._npu)
        self._cores: dict[Position, tuple[Connections, CppCore]] = {}
        self.names = self._libraries.names

    def close(self) -> None:
        self._host.close()

    def find(self, function: func.FuncOp, core: CoreOp, hazards: Hazards) -> CppKernel | None:
        objects = [*_objects(function), *_objects(core)]
        with blaming(function):
            if (library := self._libraries.defining(function, objects)) is None:
                return None
            signature = library.signature(function.sym_name.data)
            if warning := check_signature(function, signature, str(library.source)):
                hazards.report("signature", function, warning)
            return CppKernel(function, library, self._libraries.needed_by(library, objects))

    def core(self, connections: Connections) -> CppCore:
        """A core that is loaded anew ends the process of the one before it."""
        owner, core = self._cores.get(connections.tile, (None, None))
        if core is None or owner is not connections:
            if core:
                core.close()
            core = CppCore(self._host, connections, self._npu, self._log)
            self._cores[connections.tile] = connections, core
        return core
