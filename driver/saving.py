"""Keeps a program's graph while it is compiled, and gathers what a `.tgm` file holds of it."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..backends.runtime.archive import (
    DEVICE_CODE,
    GRAPH,
    LOWERED,
    TABLES,
    Bucket,
    Contents,
    Packed,
    code_members,
)
from ..backends.runtime.container import as_member
from ..backends.runtime.device_executor import DeviceExecutor
from ..backends.runtime.plan import Plan
from ..backends.runtime.programs import Runnable
from ..backends.runtime.report import Report
from ..backends.runtime.tables import StoredDevice, tables_of
from ..dialects.ccuo.constants import ConstantBase, WeightAttr
from ..dialects.program.signature import Port
from ..dialects.program.state_attributes import state_access
from ..dialects.program.unpacking import PACKED_FROM, Unpacking
from ..passes.targets.lookup import is_installed
from ..support.ir.ir_types import spec_of
from ..support.ir.records import get_record
from ..support.ir.rewriting import ops_in
from ..support.ir.weights import Weight, digest_of
from ..support.storage.plain_data import to_json
from ..support.tensors.arrays import have_same_bits, raw_bytes
from ..support.tensors.elements import Array, TensorSpec
from .anonymizing import Anonymizer
from .single_pass import Instrument

# From the first of these on, a module is shaped for one machine.
_FOR_A_MACHINE = ("use-tuning", "npu-pad", "fuse", "ccuo-to-tile")
_GLANCE = 64  # Elements that tell most weights apart.


class KeepGraph(Instrument):
    """Copies the module as late as it suits any machine. Its weights are those to be packed."""

    graph: ModuleOp | None = None

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if self.graph is None and current.name in _FOR_A_MACHINE:
            self.graph = module.clone()


def contents_of(
    graph: ModuleOp,
    lowered: ModuleOp,
    runnable: Runnable,
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    report: Report,
) -> Contents:
    weights = {digest: raw_bytes(op.array) for digest, op in _weights_in(lowered)}
    anonymizer = Anonymizer()
    anonymizer.learn(layer.name for layer in report.precisions)
    members = {GRAPH: anonymizer.text(graph).encode(), LOWERED: anonymizer.text(lowered).encode()}

    def stored(constant: Array) -> str:
        digest = Weight.of(constant).digest
        weights.setdefault(digest, raw_bytes(constant))
        return digest

    if isinstance(runnable, Plan):
        device = None
        if isinstance(executor := runnable.device, DeviceExecutor):
            device = StoredDevice(executor.name, not is_installed(report.target))
            members |= {DEVICE_CODE: executor.code}
        tables, code = tables_of(runnable, stored, device)
        members |= {TABLES: to_json(anonymizer.record(tables))}
        members |= code_members(code) if code else {}
    packings, packed = _Packings(lowered), list[Packed]()
    for digest, op in dict(_weights_in(graph)).items():
        if digest in weights:
            continue
        if packing := packings.giving_back(digest, op):
            packed.append(packing)
        else:
            weights[digest] = raw_bytes(op.array)
    bucket = Bucket(
        report.dims,
        report.target,
        report.precision,
        outputs,
        list(weights),
        packed,
        report.accuracy and anonymizer.record(report.accuracy),
        inputs=inputs if report.typical else None,
        typical=report.typical or None,
        guards=list(map(anonymizer.record, report.guards)),
        access=state_access(lowered),
        precisions=list(map(anonymizer.record, report.precisions)),
    )
    return Contents(bucket, {name: as_member(data) for name, data in members.items()}, weights)


def _weights_in(module: ModuleOp) -> Iterator[tuple[str, ConstantBase]]:
    for op in ops_in(module, ConstantBase):
        if isinstance(op.value, WeightAttr):
            yield op.value.data.digest, op


class _Packings:
    """The weights of a lowered module, as sources of those that its graph had."""

    def __init__(self, module: ModuleOp) -> None:
        self._arrays = {digest: op.array for digest, op in _weights_in(module)}
        self._recorded = {
            unpacking.plain: Packed(digest, spec_of(op.result), unpacking)
            for digest, op in _weights_in(module)
            if (unpacking := get_record(op, PACKED_FROM, Unpacking))
        }

    def giving_back(self, digest: str, plain: ConstantBase) -> Packed | None:
        """One that `prepack-weights` has recorded is checked without reading the plain weight."""
        recorded = self._recorded.get(digest)
        if recorded and digest_of(raw_bytes(self._unpacked(recorded))) == digest:
            return recorded
        for packed in self._candidates(digest, array := plain.array):
            result = self._unpacked(packed)
            is_likely = have_same_bits(result.flat[:_GLANCE], array.flat[:_GLANCE])
            if is_likely and have_same_bits(result, array):
                return packed
        return None

    def _unpacked(self, packed: Packed) -> Array:
        return packed.unpacking.applied(raw_bytes(self._arrays[packed.weight]), packed.spec)

    def _candidates(self, digest: str, plain: Array) -> Iterator[Packed]:
        """Matrices that may be this one, padded or transposed."""
        spec, axes = TensorSpec.of(plain), tuple(range(plain.ndim))
        for other, array in self._arrays.items():
            if (array.dtype, array.ndim) == (plain.dtype, plain.ndim):
                for order in (axes, (*axes[:-2], *axes[:-3:-1])):
                    padded = tuple(array.shape[axis] for axis in order)
                    unpacking = Unpacking(digest, order, padded, spec.shape, spec.element.name)
                    yield Packed(other, TensorSpec.of(array), unpacking)
