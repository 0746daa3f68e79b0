"""What the passes on kernels share: they convert one kernel at a time, with one builder."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.program.module import DEVICE, target_cpu
from ...dialects.task.ops import kernels
from ...dialects.tile.indexed import IndexedOp
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.memory import BufferOp
from ...support.devices.cpu import Cpu
from ...support.ir.watching import explain
from ..conversion import Conversion
from .builder import Expr, OpBuilder

_PURE_DIALECTS = ("arith.", "math.", "builtin.unrealized")
_PURE = {"tile.apply", "vector.broadcast", "vector.shuffle", "memref.reinterpret_cast"}


@dataclass
class Expansion(RewritePattern):
    """Replaces an op by the value that `expand` builds of its operands, unless that gives None."""

    builder: OpBuilder
    op_names: Collection[str]
    expand: Callable[..., Expr | None]
    """Takes the op, and then its operands."""

    @property
    def name(self) -> str:
        return self.expand.__name__.strip("_").replace("_", "-")

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self.builder.move_to(op)
        if (result := self.expand(op, *map(self.builder.of, op.operands))) is not None:
            replace(op, [result], rewriter)


def replace(op: Operation, results: Sequence[Expr], rewriter: PatternRewriter) -> None:
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new.value)
    rewriter.erase(op)


@dataclass(frozen=True)
class KernelConversion(Conversion):
    """Converts the host's kernels, and those that are mapped to a GPU."""

    leaves_dead_ops: ClassVar[bool] = False

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return [x for x in compiled_kernels(module) if len(x.body.blocks) == 1 and self.takes(x)]

    def takes(self, kernel: func.FuncOp) -> bool:
        return True

    def patterns(self, root: Any) -> Sequence[RewritePattern]:
        return self.kernel_patterns(root, OpBuilder(root))

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        raise NotImplementedError

    def convert(self, root: Operation) -> bool:
        has_changed = super().convert(root)
        if has_changed and self.leaves_dead_ops:
            erase_dead_ops(root)
        return has_changed


@dataclass(frozen=True)
class VectorConversion(KernelConversion):
    """Converts the kernels that have left the `tile` level."""

    def takes(self, kernel: func.FuncOp) -> bool:
        ops = (op for op in kernel.walk() if isinstance(op, IndexedOp | BufferOp))
        if left := next(ops, None):
            explain(left, f"'{self.name}' needs 'tile-to-scf' and the passes before it to run")
        return left is None


def host_kernels(module: ModuleOp) -> list[func.FuncOp]:
    """The module's kernels that run on the CPU, at any stage of lowering."""
    return [kernel for kernel in compiled_kernels(module) if not is_mapped(kernel)]


def compiled_kernels(module: ModuleOp) -> list[func.FuncOp]:
    """The kernels that `tile-to-vector` lowers: the host's, and those that are mapped to a GPU."""
    return [x for x in kernels(module) if DEVICE not in x.attributes or is_mapped(x)]


def cpu_of(kernel: func.FuncOp) -> Cpu | None:
    """None if it is mapped to a GPU."""
    module = kernel.parent_op()
    assert isinstance(module, ModuleOp)
    return None if is_mapped(kernel) else target_cpu(module)


def erase_dead_ops(kernel: Operation) -> None:
    """Dead code elimination in one sweep from the end, which is many times quicker than `dce`."""
    for op in reversed(list(kernel.walk())):
        is_unused = len(op.results) == 1 and op.results[0].first_use is None
        if is_unused and op.parent and (op.name in _PURE or op.name.startswith(_PURE_DIALECTS)):
            op.parent.erase_op(op)
