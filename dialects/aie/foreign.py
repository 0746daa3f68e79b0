"""mlir-aie's ops that Tegula does not model. Tracing is skipped, and the rest refused."""

from typing import Any, NoReturn, Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def
from xdsl.parser import Parser

from ...support.corrections.parser import skip_statement
from ...support.errors import TegulaError

_REFUSED = {
    "it writes registers directly": (
        "aiex.npu.write32 aiex.npu.maskwrite32 aiex.npu.blockwrite aiex.npu.writebd"
        " aiex.npu.address_patch aiex.npu.push_queue aie.dma_bd_packet"
    ),
    "it is a control packet": "aiex.control_packet",
    "it lets another program take over the array": "aiex.npu.preempt",
    "it is for devices without a runtime sequence": (
        "aie.shim_dma aie.external_buffer aie.objectfifo.register_external_buffers"
    ),
    "it sets a stream switch by hand": "aie.switchbox aie.shim_mux aie.wire",
    "it is a chain of BDs outside a task": (
        "aie.bd_chain aiex.dma_start_bd_chain aiex.dma_start_bd_chain_for"
    ),
}


class TraceOp(IRDLOperation):
    """Sets up the hardware's trace units. The simulator has a trace of its own."""

    text = prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(properties={"text": StringAttr(skip_statement(parser))})

    def print(self, printer: Any) -> None:
        printer.print_string(f" {self.text.data}", indent=0)


def _refused(name: str, reason: str) -> type[Operation]:
    def refuse(*_: object) -> NoReturn:
        raise TegulaError(f"'{name}' is not modelled: {reason}")

    members = {"name": name, "parse": refuse, "create": refuse}
    return type("RefusedOp", (IRDLOperation,), members)


FOREIGN_OPS: list[type[Operation]] = [
    *(
        irdl_op_definition(type("SkippedOp", (TraceOp,), {"name": name}))
        for name in ("aie.trace", "aie.trace.host_config", "aie.trace.start_config")
    ),
    *(_refused(name, reason) for reason, names in _REFUSED.items() for name in names.split()),
]
