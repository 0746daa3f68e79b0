"""The programs and the tables that an overlay's cores hold, and the loop that runs them.

`order` has an entry for each launch: where its kernel's record starts in `records`. A record is
the number of a program, and then those of its numbers that differ among the kernels that share it.
`span` is what a sequence writes: its first launch, the one after its last, whether the column has
no work in them, and the values of sizes. Such a column gives one object all the same, by which the
sequence knows that its cores have read `span` before the next dispatch writes it.
"""

import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerAttr, SymbolRefAttr, i64
from xdsl.ir import Block, Region, SSAValue

from ....dialects.aie.array import EndOp
from ....dialects.aie.attributes import LockAction
from ....dialects.aie.fifo_uses import FifoUse
from ....dialects.aie.resources import UseLockOp
from ....passes.aie.costs.code_shrinking import shrink_functions
from ....passes.aie.costs.program_size import START_UP, CodeSize, control_size, function_size
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.ir.ir_types import memref_type
from ....support.ir.rewriting import ops_in
from ....support.tensors.elements import Array, TensorSpec
from ..dataflow import ALIGNMENT, refusal
from ..outlining import Library
from .control_code import ControlCode
from .copies import OverlayChannel
from .core_functions import bytes_spec
from .core_steps import CoreStep, StepWriter, answering, calls_in, draining
from .plan import PhasePlan
from .shared_programs import SharedProgram, shared_programs

IS_IDLE, FIRST_SIZE = 2, 3  # Slots of `span`.
_COUNTER_BYTES = 256  # Of L1, for a core's place in each FIFO, and the alignment of its tables.
_MOST_PROGRAMS = 128  # A record's first byte tells them apart.


class _Records:
    """Those of one program, by kernel, column and row. Each is whole words."""

    def __init__(self, code: ControlCode, number: int, cores: tuple[int, int]) -> None:
        self.parameters = [x for x, values in code.numbers.items() if (values != values[0]).any()]
        numbers = np.full((len(code.kernels), *cores), number)
        wide = np.stack([numbers, *(code.numbers[x] for x in self.parameters)], -1)
        narrow = wide.astype(np.int16)
        table = narrow if (narrow == wide).all() else wide.astype(np.int32)
        self.spec = TensorSpec.of(table[0, 0, 0])
        self.bytes = np.pad(
            table.view(np.int8), [*[(0, 0)] * 3, (0, -self.spec.nbytes % WORD_BYTES)]
        )


class OverlayPrograms:
    """What the cores hold for these launches, which all have the same overlay."""

    def __init__(self, launches: Sequence[PhasePlan], npu: Npu) -> None:
        self._first, self._npu = launches[0].kernel, npu
        self.overlay, self.library = launches[0].overlay, Library()
        self.own_bytes = max(ALIGNMENT, *(plan.memory.own_bytes for plan in launches))
        self.columns = max(plan.columns for plan in launches)
        self.busy_columns = min(plan.columns for plan in launches)
        """These have work in every launch."""
        self._steps: list[Sequence[CoreStep]] = []
        kernel_of, cores = functools.cache(self._added), (self.columns, npu.compute_rows)
        self._kernels = [
            [kernel_of(plan, column < plan.columns) for plan in launches]
            for column in range(self.columns)
        ]
        programs = shared_programs(self._steps)
        self._codes = [ControlCode(x, self.overlay, self.own_bytes, cores) for x in programs]
        self._answer = None
        if self.busy_columns < self.columns:
            answer = SharedProgram([0], answering(0, self.overlay.result_bytes, self.library))
            self._answer = ControlCode(answer, self.overlay, self.own_bytes, cores)
        self._code_of = {kernel: code for code in self._codes for kernel in code.kernels}
        self._records = {code: _Records(code, n, cores) for n, code in enumerate(self._codes)}
        self.sizes = list(dict.fromkeys(x for code in self._codes for x in code.sizes.values()))
        if (excess := self.program_bytes() - npu.program_bytes) > 0:
            shrink_functions(self._calls(), excess, npu)

    def _calls(self) -> Counter[func.FuncOp]:
        """Those of the first column, which has work in every launch."""
        calls = Counter[func.FuncOp]()
        for kernel, launches in Counter(self._kernels[0]).items():
            own = calls_in(self._steps[kernel], kernel)
            calls.update({callee: launches * count for callee, count in own.items()})
        return calls

    def _added(self, plan: PhasePlan, is_working: bool) -> int:
        """The number of a new kernel, as the columns with or without work see it."""
        kernel = len(self._steps)
        self._steps.append(
            StepWriter(plan, kernel, self.own_bytes, self.library).steps
            if is_working
            else draining(kernel, plan.objects(OverlayChannel.ROW))
        )
        return kernel

    def sizes_in(self, column: int, first: int, end: int) -> set[int]:
        """Those that the cores of a column need for these launches."""
        codes = {self._code_of[kernel] for kernel in self._kernels[column][first:end]}
        return {size for code in codes for size in code.sizes.values()}

    def tables(self, column: int, row: int) -> dict[str, Array]:
        records: dict[int, Array] = {}
        for kernel in dict.fromkeys(self._kernels[column]):
            code = self._code_of[kernel]
            records[kernel] = self._records[code].bytes[code.kernels.index(kernel), column, row]
        starts = dict(zip(records, np.cumsum([0, *map(len, records.values())]), strict=False))
        return {
            "span": np.zeros(FIRST_SIZE + len(self.sizes), np.int32),
            "order": np.array([starts[kernel] for kernel in self._kernels[column]], np.int16),
            "records": np.concatenate(list(records.values())),
        }

    def program_bytes(self) -> int:
        """An estimate."""
        functions = (function_size(x, self._npu) for x in self.library.functions.values())
        return sum(functions, START_UP + self._control_size).bytes

    @functools.cached_property
    def _control_size(self) -> CodeSize:
        memory = Block(arg_types=[memref_type(bytes_spec(self.own_bytes))]).args[0]
        fifos = {channel.value: channel.value for channel in OverlayChannel}
        return control_size(self.core_body(defaultdict(lambda: memory), 0, 0, fifos), self._npu)

    def table_bytes(self) -> int:
        by_column = (self.tables(column, 0).values() for column in range(self.columns))
        return _COUNTER_BYTES + max(sum(x.nbytes for x in tables) for tables in by_column)

    def require_room(self) -> None:
        """Refuses programs and tables that a core cannot hold."""
        if (needs := self.program_bytes()) > (has := self._npu.program_bytes):
            needed = f"the programs of its overlay take an estimated {needs} bytes"
            raise refusal(self._first, f"{needed}, but a core has {has}")
        if len(self._codes) > _MOST_PROGRAMS:
            raise refusal(self._first, f"its overlay has over {_MOST_PROGRAMS} programs")
        free = min(self.overlay.free_bytes(self._npu) - self.own_bytes, np.iinfo(np.int16).max)
        if (needs := self.table_bytes()) > free:
            raise refusal(self._first, f"its overlay's tables need {needs} bytes, but have {free}")

    def core_body(
        self, memories: Mapping[str, SSAValue], column: int, row: int, fifos: Mapping[str, str]
    ) -> Region:
        """For each dispatch a core waits for `start`, and runs the launches that `span` names.

        `memories` has that lock, the tables and `own`.
        """
        core = _CoreWriter(memories, column, row)
        dispatch, launch = (Block(arg_types=[IndexType()]) for _ in range(2))
        dispatch.add_op(UseLockOp(memories["start"], LockAction.ACQUIRE))

        def sent(slot: int) -> SSAValue:
            return core.read(memories["span"], core.constant(slot), dispatch)

        first, end = sent(0), sent(1)
        sizes = {size: sent(slot) for slot, size in enumerate(self.sizes, FIRST_SIZE)}
        if self._answer:
            dispatch.add_op(test := arith.CmpiOp(sent(IS_IDLE), core.constant(0), "ne"))
            dispatch.add_op(scf.IfOp(test, [], core.instance(self._answer, Block(), {})))
        start = core.read(memories["order"], launch.args[0], launch)
        *cases, last = (core.program(x, self._records[x], start, sizes) for x in self._codes)
        numbers = DenseArrayBase.from_list(i64, range(len(cases)))
        number = core.read(memories["records"], start, launch)
        launch.add_ops([scf.IndexSwitchOp(number, numbers, last, cases, []), scf.YieldOp()])
        dispatch.add_ops([scf.ForOp(first, end, core.constant(1), [], launch), scf.YieldOp()])
        zero, endless, one = map(core.constant, (0, sys.maxsize, 1))
        core.entry.add_ops([forever := scf.ForOp(zero, endless, one, [], dispatch), EndOp()])
        for use in ops_in(forever, FifoUse):
            use.fifo = SymbolRefAttr(fifos[use.fifo.root_reference.data])
        return Region(core.entry)


class _CoreWriter:
    def __init__(self, memories: Mapping[str, SSAValue], column: int, row: int) -> None:
        self._memories, self._column, self._row = memories, column, row
        self.entry, self._constants = Block(), dict[int, SSAValue]()

    def constant(self, number: int) -> SSAValue:
        if number not in self._constants:
            self.entry.add_op(op := arith.ConstantOp(IntegerAttr(number, IndexType())))
            name = f"c{number}" if number >= 0 else f"minus{-number}"
            op.result.name_hint = "forever" if number == sys.maxsize else name
            self._constants[number] = op.result
        return self._constants[number]

    @staticmethod
    def read(table: SSAValue, position: SSAValue, block: Block) -> SSAValue:
        entry = memref.LoadOp.get(table, [position])
        block.add_ops([entry, number := arith.IndexCastOp(entry, IndexType())])
        return number.result

    def program(
        self, code: ControlCode, records: _Records, start: SSAValue, sizes: Mapping[int, SSAValue]
    ) -> Region:
        block = Block()
        values = {argument: sizes[size] for argument, size in code.sizes.items()}
        if records.parameters:
            record = memref.ViewOp(self._memories["records"], start, [], memref_type(records.spec))
            block.add_op(record)
            for slot, argument in enumerate(records.parameters, 1):
                values[argument] = self.read(record.result, self.constant(slot), block)
        return self.instance(code, block, values)

    def instance(self, code: ControlCode, block: Block, values: dict[SSAValue, SSAValue]) -> Region:
        """`block` and then a copy of the code, whose other numbers than `values` are constants."""
        values[code.block.args[0]] = self._memories["own"]
        for argument in (argument for argument in code.numbers if argument not in values):
            values[argument] = self.constant(
                int(code.numbers[argument][0, self._column, self._row])
            )
        block.add_ops([*(op.clone(values) for op in code.block.ops), scf.YieldOp()])
        return Region(block)
