"""`gpu`: a launch on a grid of one dimension and its barrier, with the syntax that xDSL lacks."""

from collections.abc import Sequence
from enum import auto
from typing import Self

from xdsl.dialects import gpu
from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, i64
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Block, BlockArgument, Dialect, Region, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa
from xdsl.utils.str_enum import StrEnum

from ...support.errors import TegulaError
from ...support.ir.ir_types import memref_type, spec_of
from ...support.ir.records import to_attribute
from ...support.ir.rewriting import ancestors
from ...support.sizes import is_static
from ...support.tensors.elements import TensorSpec
from .grids import GROUP_ID, GROUPS, THREAD_ID, group_count, thread_count
from .values import constant_lanes

_WORKGROUP_BUFFERS = "workgroup_attributions"  # How many there are.
_INDICES = 12  # Arguments of the body: for groups and for threads, three ids and three counts.


class AddressSpace(StrEnum):
    GLOBAL = auto()
    WORKGROUP = auto()
    PRIVATE = auto()


@irdl_attr_definition
class AddressSpaceAttr(EnumAttribute[AddressSpace]):
    """`#gpu.address_space<workgroup>`"""

    name = "gpu.address_space"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> AddressSpace:
        with parser.in_angle_brackets():
            return parser.parse_str_enum(AddressSpace)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.value}>")


_WORKGROUP = AddressSpaceAttr(AddressSpace.WORKGROUP)


def is_in_workgroup(buffer: SSAValue) -> bool:
    """Whether the threads of a work-group share it."""
    return isa(buffer.type, MemRefType) and buffer.type.memory_space == _WORKGROUP


class _Bare:
    """The syntax of an op that has nothing but a name."""

    attributes: dict[str, Attribute]

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls()
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


class GpuBarrierOp(_Bare, gpu.BarrierOp):
    """`gpu.barrier`: a work-group's threads wait for each other, and see what each has written."""


class GpuTerminatorOp(_Bare, gpu.TerminatorOp):
    """`gpu.terminator` ends the body of a launch."""


class GpuLaunchOp(gpu.LaunchOp):
    """`gpu.launch blocks(...) in (...) threads(...) in (...) workgroup(...) { ... }`

    Only the first of the three dimensions is used, and the number of threads is a constant. If the
    number of work-groups is not, the attribute `tegula.groups` gives it as a size.
    """

    @classmethod
    def on_grid(cls, groups: int, counts: Sequence[SSAValue], one: SSAValue) -> Self:
        """With an empty body. `counts` are the values of `groups` and of the number of threads."""
        body = Region(Block([GpuTerminatorOp()], arg_types=[IndexType()] * _INDICES))
        op = cls(body, [counts[0], one, one], [counts[1], one, one])
        op.attributes[_WORKGROUP_BUFFERS] = IntegerAttr(0, i64)
        if not is_static(groups):
            op.attributes[GROUPS] = to_attribute(str(groups))
        return op

    @property
    def groups(self) -> int:
        """How many work-groups there are. It may be a size."""
        return group_count(self)

    @property
    def threads(self) -> int:
        """How many threads each work-group has."""
        return thread_count(self)

    @property
    def group_id(self) -> BlockArgument:
        """The number of the work-group."""
        return self.body.block.args[GROUP_ID]

    @property
    def thread_id(self) -> BlockArgument:
        """The number of the thread within its work-group."""
        return self.body.block.args[THREAD_ID]

    @property
    def workgroup_buffers(self) -> Sequence[BlockArgument]:
        """The buffers of which each work-group has its own."""
        return self.body.block.args[_INDICES:]

    def add_workgroup_buffer(self, spec: TensorSpec) -> BlockArgument:
        """A further one of `workgroup_buffers`."""
        plain, block = memref_type(spec), self.body.block
        type = MemRefType(plain.element_type, plain.shape, memory_space=_WORKGROUP)
        buffer = block.insert_arg(type, len(block.args))
        self.attributes[_WORKGROUP_BUFFERS] = IntegerAttr(len(self.workgroup_buffers), i64)
        return buffer

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        if len(self.operands) != 6 or self.results:
            raise TegulaError("may have no clusters, no dynamic shared memory and no 'async'")
        if any(outer.name == self.name for outer in ancestors(self)):
            raise TegulaError("cannot be inside another launch")
        if len(self.body.blocks) != 1 or not isinstance(self.body.block.last_op, gpu.TerminatorOp):
            raise TegulaError("must have a single block, which ends in 'gpu.terminator'")
        if self.body.block.arg_types[:_INDICES] != (IndexType(),) * _INDICES:
            raise TegulaError(f"must have {_INDICES} block arguments of type index")
        if any(constant_lanes(self.operands[axis]) != (1,) for axis in (1, 2, 4, 5)):
            raise TegulaError("must have the constant 1 for its dimensions y and z")
        if self.threads < 1:
            raise TegulaError(f"needs at least one thread, but has {self.threads}")
        if is_static(self.groups) and self.groups < 0:
            raise TegulaError(f"cannot have {self.groups} work-groups")
        if any(op.name == "memref.alloca" and is_in_workgroup(op.results[0]) for op in self.walk()):
            raise TegulaError("shares only its 'workgroup' buffers; a memref.alloca is private")
        buffers, count = self.workgroup_buffers, self.attributes.get(_WORKGROUP_BUFFERS)
        if (count or IntegerAttr(0, i64)) != IntegerAttr(len(buffers), i64):
            raise TegulaError("may have only 'workgroup' buffers; a private one is a memref.alloca")
        for buffer in buffers:
            if not (is_in_workgroup(buffer) and spec_of(buffer).is_static):
                needs = f"a static size and the memory space {_WORKGROUP}"
                raise TegulaError(f"has a buffer of {buffer.type}, but each needs {needs}")

    def print(self, printer: Printer) -> None:
        arguments = self.body.block.args

        def count(axis: int) -> None:
            printer.print_ssa_value(arguments[6 + axis])
            printer.print_string(" = ")
            printer.print_ssa_value(self.operands[axis])

        def buffer(argument: BlockArgument) -> None:
            printer.print_ssa_value(argument)
            printer.print_string(" : ")
            printer.print_attribute(argument.type)

        for keyword, first in ("blocks", GROUP_ID), ("threads", THREAD_ID):
            printer.print_string(f" {keyword}")
            with printer.in_parens():
                printer.print_list(arguments[first : first + 3], printer.print_ssa_value)
            printer.print_string(" in ")
            with printer.in_parens():
                printer.print_list(range(first, first + 3), count)
        if self.workgroup_buffers:
            printer.print_string(" workgroup")
            with printer.in_parens():
                printer.print_list(self.workgroup_buffers, buffer)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes, reserved_attr_names=[_WORKGROUP_BUFFERS])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def index() -> Parser.Argument:
            return parser.parse_argument(expect_type=False).resolve(IndexType())

        def count() -> tuple[Parser.Argument, SSAValue]:
            argument = index()
            parser.parse_punctuation("=")
            return argument, parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())

        def buffers(keyword: str) -> list[Parser.Argument]:
            if not parser.parse_optional_keyword(keyword):
                return []
            return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)

        ids, counts = list[Parser.Argument](), list[tuple[Parser.Argument, SSAValue]]()
        for keyword, total in ("blocks", 3), ("threads", 6):
            parser.parse_keyword(keyword)
            ids += parser.parse_comma_separated_list(parser.Delimiter.PAREN, index)
            parser.parse_keyword("in")
            counts += parser.parse_comma_separated_list(parser.Delimiter.PAREN, count)
            if len(ids) != total or len(counts) != total:
                parser.raise_error(f"'{keyword}' needs three ids and three counts")
        shared, private = buffers("workgroup"), buffers("private")
        body = parser.parse_region([*ids, *(name for name, _ in counts), *shared, *private])
        values = [value for _, value in counts]
        op = cls(body, values[:3], values[3:])
        op.attributes.update(parser.parse_optional_attr_dict())
        op.attributes[_WORKGROUP_BUFFERS] = IntegerAttr(len(shared), i64)
        return op


GPU_DIALECT = Dialect("gpu", [GpuBarrierOp, GpuLaunchOp, GpuTerminatorOp], [AddressSpaceAttr])
