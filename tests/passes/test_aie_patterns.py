"""Users' patterns in the conversions of the NPU: their own ops, and overrides of ours."""

import dataclasses

import numpy as np
import pytest
from harness import assert_round_trips
from xdsl.dialects import arith
from xdsl.dialects.builtin import FlatSymbolRefAttr, MemRefType, i32
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def

import tegula
from tegula.dialects.aie.addressing import Dim
from tegula.dialects.aie.array import device_of
from tegula.dialects.aie.attributes import FifoPort, LockAction
from tegula.dialects.aie.fifo import FifoOp
from tegula.dialects.aie.fifo_uses import AcquireOp
from tegula.dialects.aie.resources import Resource, UseLockOp
from tegula.dialects.aie.transfer import TransferOp
from tegula.dialects.tile.loops import ForOp
from tegula.passes import RewritePattern, register
from tegula.support.corrections.printer import to_text
from tegula.support.ir.rewriting import ops_in

X = np.random.default_rng(0).integers(-1000, 1000, 64, np.int32)


@irdl_op_definition
class SquareOp(IRDLOperation):
    name = "my.square"
    input = operand_def(i32)
    result = result_def(i32)
    assembly_format = "$input attr-dict"


@irdl_op_definition
class PairOp(IRDLOperation):
    """The next two objects of a FIFO."""

    name = "my.pair"
    fifo = prop_def(FlatSymbolRefAttr)
    first = result_def(MemRefType)
    second = result_def(MemRefType)
    assembly_format = "$fifo attr-dict `:` type($first) `,` type($second)"


@irdl_op_definition
class SendOp(IRDLOperation):
    name = "my.send"
    buffer = operand_def(MemRefType)
    assembly_format = "$buffer attr-dict `:` type($buffer)"


class Lower(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, SquareOp):
            rewriter.replace(op, arith.MuliOp(op.input, op.input))
        elif isinstance(op, PairOp):
            acquire = AcquireOp(op.fifo.string_value(), FifoPort.CONSUME, 2, op.result_types)
            rewriter.replace(op, acquire)


@pytest.fixture(autouse=True)
def own_dialect(no_lasting_extensions):
    register(Dialect("my", [SquareOp, PairOp, SendOp]))


@pytest.fixture
def read(tmp_path):
    def module_of(text):
        (path := tmp_path / "design.mlir").write_text(text)
        return tegula.read(path)

    return module_of


def output_of(module):
    result = tegula.simulate(module, {"arg0": X})
    assert not result.warnings
    return result.outputs["arg1"]


KERNEL = """
module attributes {tegula.target = "npu1"} {
  func.func private @squares(%x: memref<64xi32>, %y: memref<64xi32>) {
    tile.for %step to 2 {
      tile.for %core to 4 bind columns {
        %a = tile.buffer in "l1" copies 2 : memref<8xi32>
        %b = tile.buffer in "l1" copies 2 : memref<8xi32>
        tile.for %in to 8 {
          %v = tile.load %x[%step * 32 + %core * 8 + %in] : memref<64xi32>
          tile.store %v, %a[%in] : memref<8xi32>
        }
        tile.for %i to 8 {
          %v = tile.load %a[%i] : memref<8xi32>
          %w = my.square %v
          tile.store %w, %b[%i] : memref<8xi32>
        }
        tile.for %out to 8 {
          %v = tile.load %b[%out] : memref<8xi32>
          tile.store %v, %y[%step * 32 + %core * 8 + %out] : memref<64xi32>
        }
      }
    }
    return
  }
}
"""


def test_a_users_op_in_a_kernel_is_lowered_by_their_pattern(read):
    with pytest.raises(
        tegula.TegulaError, match=r"design.mlir:14:.* behind 1 'my.square'"
    ) as caught:
        tegula.apply(read(KERNEL), "tile-to-aie")
    assert 'register(pattern, into="tile-to-aie")' in caught.value.notes[0]
    register(Lower(), into="tile-to-aie")
    tegula.apply(module := read(KERNEL), "tile-to-aie")
    assert_round_trips(module)
    assert np.array_equal(output_of(module), X * X)


def test_a_pattern_overrides_how_a_kernels_loop_is_lowered(read):
    class FixTrips(RewritePattern):
        """Ours would have the runtime sequence send this loop's trip count."""

        op_names = ("tile.for",)

        def match_and_rewrite(self, op, rewriter):
            if op.label.data == "step":
                rewriter.replace(op, ForOp("twice", 2, op.detach_region(op.body)))

    register([Lower(), FixTrips()], into="tile-to-aie")
    tegula.apply(module := read(KERNEL), "tile-to-aie")
    assert "scf.for %twice = %c0 to %c2" in to_text(module)
    assert np.array_equal(output_of(module), X * X)


DESIGN = """
!m = memref<8xi32>
aie.device(npu1) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%core}, 2 : i32) : !aie.objectfifo<!m>
  aie.objectfifo @out(%core, {%shim}, 1 : i32) : !aie.objectfifo<!m>
  aie.core(%core) {
    affine.for %n = 0 to 4 {
      %a, %b = TAKE
      %c = aie.objectfifo.acquire @out(Produce, 1) : !m
      affine.for %i = 0 to 8 {
        %x = memref.load %a[%i] : !m
        %y = memref.load %b[%i] : !m
        %z = arith.subi %x, %y : i32
        memref.store %z, %c[%i] : !m
      }
      aie.objectfifo.release @in(Consume, 2)
      aie.objectfifo.release @out(Produce, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%x: memref<64xi32>, %y: memref<32xi32>) {
    aiex.transfer %x at 0 sizes [64] strides [1] on @in group 0 : memref<64xi32>
    aiex.transfer %y at 0 sizes [32] strides [1] on @out group 1 : memref<32xi32>
  }
}
"""
WITH_ACQUIRE = DESIGN.replace("TAKE", "aie.objectfifo.acquire @in(Consume, 2) : !m, !m")
WITH_PAIR = DESIGN.replace("TAKE", "my.pair @in : !m, !m")
DIFFERENCES = np.subtract(*X.reshape(4, 2, 8).transpose(1, 0, 2)).ravel()


def named(op, name):
    (found,) = (
        x for x in ops_in(device_of(op), Resource) if x.sym_name and x.sym_name.data == name
    )
    return found.results[0]


def amounts_taken(module, lock):
    (core,) = (op for op in module.walk() if op.name == "aie.core")
    return [op.amount for op in ops_in(core, UseLockOp) if op.lock is named(core, lock)]


def test_a_users_op_in_a_core_counts_for_the_depth_of_its_fifo(read):
    with pytest.raises(tegula.TegulaError, match=r"does not model 'my.pair'") as caught:
        output_of(read(WITH_PAIR.replace("(Consume, 2)", "(Consume, 1)")))
    assert 'register(pattern, into="lower-objectfifos")' in caught.value.notes[0]
    register(Lower(), into="lower-objectfifos")
    assert np.array_equal(output_of(read(WITH_PAIR)), DIFFERENCES)
    tegula.apply(module := read(WITH_PAIR), "lower-objectfifos")
    assert "in.cons0.buf2" in to_text(module)  # One more than the core holds.


def test_a_pattern_overrides_how_an_acquire_is_lowered(read):
    class WaitTwice(RewritePattern):
        """Looks at the lock before it takes it. The FIFO has one buffer."""

        op_names = (AcquireOp.name,)

        def match_and_rewrite(self, op, rewriter):
            if op.port.data == FifoPort.PRODUCE:
                free = named(op, "out.prod.free")
                waits = [UseLockOp(free, LockAction.EQUAL), UseLockOp(free, LockAction.ACQUIRE)]
                rewriter.replace(op, waits, [named(op, "out.prod.buf0")])

    register(WaitTwice(), into="lower-objectfifos")
    tegula.apply(module := read(WITH_ACQUIRE), "lower-objectfifos")
    assert amounts_taken(module, "out.prod.free") == [1, 1]
    assert np.array_equal(output_of(module), DIFFERENCES)


def test_our_pattern_counts_what_a_users_has_acquired(read):
    class OneAtATime(RewritePattern):
        op_names = (AcquireOp.name,)

        def match_and_rewrite(self, op, rewriter):
            if op.count == 2 and not isinstance(op.prev_op, UseLockOp):
                first = UseLockOp(named(op, "in.cons0.full"), LockAction.ACQUIRE)
                rewriter.replace(op, [first, op.clone()])

    register(OneAtATime(), into="lower-objectfifos")
    tegula.apply(module := read(WITH_ACQUIRE), "lower-objectfifos")
    assert amounts_taken(module, "in.cons0.full") == [1, 1]
    assert np.array_equal(output_of(module), DIFFERENCES)


def test_a_pattern_changes_a_fifo_before_its_buffers_are_allocated(read):
    class Deepen(RewritePattern):
        op_names = (FifoOp.name,)

        def match_and_rewrite(self, op, rewriter):
            if len(op.depths) == 1:
                ends = [dataclasses.replace(end, depth=5) for end in op.endpoints]
                rewriter.replace(op, FifoOp(op.sym_name.data, ends, op.type.object))

    register(Deepen(), into="lower-objectfifos")
    tegula.apply(module := read(WITH_ACQUIRE), "lower-objectfifos")
    assert "out.prod.buf4" in to_text(module)
    assert np.array_equal(output_of(module), DIFFERENCES)


def test_a_users_command_becomes_a_transfer_that_is_legalized(read):
    class LowerSend(RewritePattern):
        op_names = (SendOp.name,)

        def match_and_rewrite(self, op, rewriter):
            rewriter.replace(op, TransferOp(op.buffer, 0, (Dim(8, 8), Dim(8, 1)), "in", 0))

    register(LowerSend(), into="legalize-dma")
    transfer = "aiex.transfer %x at 0 sizes [64] strides [1] on @in group 0"
    module = read(WITH_ACQUIRE.replace(transfer, "my.send %x"))
    tegula.apply(module, "legalize-dma,allocate-bds")
    assert np.array_equal(output_of(module), DIFFERENCES)


def test_an_acquire_whose_objects_go_to_a_users_op_is_left_and_named(read):
    acquire = "%s = aie.objectfifo.acquire @in(Consume, 2) : !aie.objectfifosubview<!m>"
    split = '%a, %b = "test.op"(%s) : (!aie.objectfifosubview<!m>) -> (!m, !m)'
    module = read(DESIGN.replace("%a, %b = TAKE", f"{acquire}\n{split}"))
    with pytest.raises(
        tegula.TegulaError, match=r"left behind 1 'aie.objectfifo.acquire'"
    ) as caught:
        tegula.apply(module, "lower-objectfifos")
    assert "to lower 'test.op'" in caught.value.notes[-1]
