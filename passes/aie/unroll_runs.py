"""Gives each `aiex.run` a copy of the sequence that it runs, unrolled for its integer arguments."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.numbers import constant_of
from ...dialects.aie.reconfiguration import RunSequenceOp, name_of
from ...dialects.aie.sequence import SequenceOp
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from .unroll_sequence import unroll_sequence

MAX_RUNS, MAX_DEPTH = 1 << 12, 32


def copy_callees(sequence: SequenceOp) -> list[SequenceOp]:
    """The sequence, and the copies that it now runs at any depth, each after its caller."""
    sequences = [sequence]

    def copy_those_of(caller: SequenceOp, originals: Sequence[SequenceOp]) -> None:
        for run in ops_in(caller, RunSequenceOp):
            if (callee := run.callee) in originals:
                raise error_at(run, f"the runtime sequence {run.symbol} runs itself")
            if len(sequences) > MAX_RUNS or len(originals) > MAX_DEPTH:
                limits = f"{MAX_RUNS} others, nested at most {MAX_DEPTH} deep"
                raise error_at(run, f"a runtime sequence may run {limits}")
            copy = callee.clone()
            copy.sym_name = StringAttr(f"{name_of(callee)} #{len(sequences)}")
            Rewriter.insert_op(copy, InsertPoint.after(callee))
            run.symbol = SymbolRefAttr(copy.sym_name)
            sequences.append(copy)
            copy_those_of(copy, [*originals, callee])

    copy_those_of(sequence, [sequence])
    return sequences


def unroll_runs(sequence: SequenceOp, numbers: Mapping[int, int]) -> None:
    """Unroll it and the copies that it runs. `numbers` has its integer arguments, by position."""
    unroll_sequence(sequence, numbers)
    for run in ops_in(sequence, RunSequenceOp):
        given = enumerate(map(constant_of, run.arguments))
        unroll_runs(run.callee, {position: n for position, n in given if n is not None})
