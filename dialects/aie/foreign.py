"""mlir-aie's ops that Tegula does not model. Tracing is skipped, and the rest refused."""

from typing import Any, NoReturn, Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import IRDLOperation, irdl_attr_definition, irdl_op_definition, prop_def
from xdsl.parser import AttrParser, Parser

from ...support.corrections.parser import skip_statement
from ...support.errors import TegulaError

_REFUSED = {
    "give the 'aie.dma_bd' the attribute 'packet' instead": "aie.dma_bd_packet",
    "it lets another program take over the array": "aiex.npu.preempt",
    "on an NPU, a ShimTile reaches only the runtime sequence's arguments; name its channel with"
    " 'aie.shim_dma_allocation', and move an argument with a task or 'aiex.npu.dma_memcpy_nd'": (
        "aie.shim_dma aie.external_buffer aie.objectfifo.register_external_buffers"
    ),
    "it sets a stream switch by hand": "aie.switchbox aie.shim_mux aie.wire",
    "it is a chain of BDs outside a task": (
        "aie.bd_chain aiex.dma_start_bd_chain aiex.dma_start_bd_chain_for"
    ),
    "it is a part of a stream switch's setting": (
        "aie.connect aie.amsel aie.masterset aie.packet_rules aie.rule aie.shim_switchbox"
    ),
    "it is for the hardware's trace or a debugger": "aie.event aie.debug aie.trace.config",
    "an NPU has no programmable logic": "aie.plio",
    "it restarts a FIFO's channels": "aie.objectfifo_rearm_binding aiex.dma_channel_reset_for",
    "it is what mlir-aie lowers a sequence with run-time numbers to": (
        "aiex.dma_bd_pool_pop aiex.dma_bd_pool_push aiex.npu.assert_bd_field"
        " aiex.npu.assert_bd_divisible"
    ),
    "it is an early form of flows, locks or FIFOs": (
        "aiex.multicast aiex.broadcast_packet aiex.connection aiex.token aiex.useToken aiex.memcpy"
        " aiex.herd aiex.getTile aie.objectfifo.register_process"
    ),
    "it is for the microcontrollers of later NPUs": (
        "aiex.cert.job aiex.cert.page aiex.cert.section aiex.cert.attach_to_group"
        " aiex.cert.uc_dma_chain"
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


@irdl_attr_definition
class BlockFloatType(ParametrizedAttribute, TypeAttribute):
    """A block of numbers with one exponent, as an element of a buffer. It is refused."""

    name = "aiex.bfp"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> NoReturn:
        raise TegulaError("the type '!aiex.bfp' is not modelled: store such blocks as bytes")


FOREIGN_OPS: list[type[Operation]] = [
    *(
        irdl_op_definition(type("SkippedOp", (TraceOp,), {"name": name}))
        for name in ("aie.trace", "aie.trace.host_config", "aie.trace.start_config")
    ),
    *(_refused(name, reason) for reason, names in _REFUSED.items() for name in names.split()),
]
