"""The code and the tables that the cores of one column hold.

`order` has an entry for each launch: where its kernel's record starts in `parameters`. A record is
the number of a program, and then those numbers of its code that differ among the kernels that
share it.
"""

import sys
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    SymbolRefAttr,
    i32,
    i64,
)
from xdsl.ir import Block, Region, SSAValue

from ....dialects.aie.array import EndOp
from ....dialects.aie.attributes import LockAction
from ....dialects.aie.fifo_uses import FifoUse
from ....dialects.aie.resources import UseLockOp
from ....passes.aie.costs.program_size import CodeSize, control_size
from ....support.devices.npu import Npu
from ....support.ir.rewriting import ops_in
from .control_code import ControlCode
from .copies import OverlayChannel

FIRST_SIZE = 2  # Its slot in `span`.


class _SharedProgram:
    """The code of kernels that differ only in their numbers."""

    def __init__(self, codes: Sequence[ControlCode]) -> None:
        self.block, self._codes = codes[0].block, codes
        self.numbers = list(zip(*(code.numbers for code in codes), strict=True))
        """Each of the code's, for all the kernels."""
        self.parameters = [x for x in dict.fromkeys(self.numbers) if len(set(x)) > 1]

    def parameters_of(self, code: ControlCode) -> list[int]:
        return [values[self._codes.index(code)] for values in self.parameters]


class ColumnPrograms:
    def __init__(self, launches: Sequence[ControlCode]) -> None:
        self.launches = launches
        self.sizes = list(dict.fromkeys(size for code in launches for size in code.sizes))
        """The symbolic numbers, whose values follow the first and the last launch in `span`."""
        alike = defaultdict[Hashable, list[ControlCode]](list)
        for code in dict.fromkeys(launches):
            alike[code.structure()].append(code)
        self._programs = list(map(_SharedProgram, alike.values()))
        records, starts = list[int](), dict[ControlCode, int]()
        for number, (program, codes) in enumerate(zip(self._programs, alike.values(), strict=True)):
            for code in codes:
                starts[code] = len(records)
                records += [number, *program.parameters_of(code)]
        self.parameters = np.array(records, np.int32)
        self.order = np.array([starts[code] for code in launches], np.int16)

    def control_size(self, npu: Npu) -> CodeSize:
        tables = Block(arg_types=[MemRefType(i32, [1])]).args[0]
        fifos = {channel.value: channel.value for channel in OverlayChannel}
        return control_size(self.core_body(defaultdict(lambda: tables), (0, 0), fifos), npu)

    def core_body(
        self, memories: Mapping[str, SSAValue], place: tuple[int, int], fifos: Mapping[str, str]
    ) -> Region:
        """For each dispatch a core waits for `start`, and runs the launches that `span` names.

        `memories` has those two, `order`, `parameters` and `own`.
        """
        code = _CoreCode(memories, place)
        dispatch, launch = (Block(arg_types=[IndexType()]) for _ in range(2))
        dispatch.add_op(UseLockOp(memories["start"], LockAction.ACQUIRE))
        first, end = (code.read("span", code.constant(slot), dispatch) for slot in (0, 1))
        for slot, size in enumerate(self.sizes, FIRST_SIZE):
            code.define(size, code.read("span", code.constant(slot), dispatch))
        record = code.read("order", launch.args[0], launch)
        *cases, last = (code.instance(program, record) for program in self._programs)
        numbers = DenseArrayBase.from_list(i64, range(len(cases)))
        number = code.read("parameters", record, launch)
        launch.add_ops([scf.IndexSwitchOp(number, numbers, last, cases, []), scf.YieldOp()])
        dispatch.add_ops([scf.ForOp(first, end, code.constant(1), [], launch), scf.YieldOp()])
        zero, endless, one = map(code.constant, (0, sys.maxsize, 1))
        forever = scf.ForOp(zero, endless, one, [], dispatch)
        code.entry.add_ops([forever, EndOp()])
        for use in ops_in(forever, FifoUse):
            use.fifo = SymbolRefAttr(fifos[use.fifo.root_reference.data])
        return Region(code.entry)


class _CoreCode:
    def __init__(self, memories: Mapping[str, SSAValue], place: tuple[int, int]) -> None:
        self._memories, self._place = memories, place
        self.entry, self._constants = Block(), dict[int, SSAValue]()

    def constant(self, number: int) -> SSAValue:
        if number not in self._constants:
            self.entry.add_op(op := arith.ConstantOp(IntegerAttr(number, IndexType())))
            op.result.name_hint = "forever" if number == sys.maxsize else f"c{abs(number)}"
            self._constants[number] = op.result
        return self._constants[number]

    def define(self, size: int, value: SSAValue) -> None:
        """A symbolic size is a constant for one dispatch."""
        self._constants[size] = value

    def read(self, table: str, position: SSAValue, block: Block) -> SSAValue:
        word = memref.LoadOp.get(self._memories[table], [position])
        block.add_ops([word, number := arith.IndexCastOp(word, IndexType())])
        return number.result

    def instance(self, program: _SharedProgram, record: SSAValue) -> Region:
        block, parameters = Block(), dict[tuple[int, ...], SSAValue]()
        for slot, values in enumerate(program.parameters, 1):
            block.add_op(position := arith.AddiOp(record, self.constant(slot)))
            parameters[values] = self.read("parameters", position.result, block)
        numbers = (parameters.get(x) or self.constant(x[0]) for x in program.numbers)
        given = [self._memories["own"], *map(self.constant, self._place), *numbers]
        values = dict[SSAValue, SSAValue](zip(program.block.args, given, strict=True))
        block.add_ops([*(op.clone(values) for op in program.block.ops), scf.YieldOp()])
        return Region(block)
