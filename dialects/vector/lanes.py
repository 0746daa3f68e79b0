"""`vector`, with the ops that xDSL lacks. Those take vectors of one axis."""

from collections.abc import Sequence

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    VectorRankConstraint,
    VectorType,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from .extending import extended
from .memory import verify_indices
from .types import lane_shape, lane_type, mask_type

_FLAT = VectorRankConstraint(1)
_LANE = VarConstraint("T", AnyAttr())
_Numbers = ArrayAttr[IntegerAttr[I64]]


def _numbers(number: int) -> _Numbers:
    return ArrayAttr([IntegerAttr(number, i64)])


def _only(numbers: _Numbers) -> int:
    if len(numbers) != 1:
        raise VerifyException(f"expected one number for the one axis, but got {numbers}")
    return numbers.data[0].value.data


def _expect(role: str, actual: Attribute, expected: Attribute) -> None:
    if actual != expected:
        raise VerifyException(f"{role} must be {expected}, but is {actual}")


def _verify_mask(mask: SSAValue, data: SSAValue) -> None:
    _expect("the mask", mask.type, mask_type(data.type))


def _verify_indexed(op: "GatherOp | ScatterOp", data: SSAValue) -> None:
    assert isa(op.base.type, MemRefType)
    verify_indices(op.base, op.indices)
    _expect("each lane", lane_type(data.type), op.base.type.element_type)
    _verify_mask(op.mask, data)
    offsets = op.index_vec.type
    are_whole = isinstance(lane_type(offsets), IntegerType | IndexType)
    if not are_whole or lane_shape(offsets) != lane_shape(data.type):
        raise VerifyException(f"needs an integer for each lane of {data.type}, but has {offsets}")


class MaskedLoadOp(vector.MaskedLoadOp):
    """xDSL's does not compare the numbers of lanes."""

    def verify_(self) -> None:
        super().verify_()
        _expect("the result", self.result.type, self.pass_thru.type)
        _verify_mask(self.mask, self.result)


class MaskedStoreOp(vector.MaskedStoreOp):
    """xDSL's does not compare the numbers of lanes."""

    def verify_(self) -> None:
        super().verify_()
        _verify_mask(self.mask, self.value_to_store)


def _verify_position(position: Sequence[SSAValue | int], whole: SSAValue) -> None:
    for index, extent in zip(position, lane_shape(whole.type), strict=False):
        if isinstance(index, int) and not 0 <= index < extent:
            raise VerifyException(f"the position {index} is not within {whole.type}")


class ExtractOp(vector.ExtractOp):
    """xDSL's takes a position outside the vector."""

    def verify_(self) -> None:
        super().verify_()
        _verify_position(self.get_mixed_position(), self.vector)


class InsertOp(vector.InsertOp):
    """xDSL's takes a position outside the vector."""

    def verify_(self) -> None:
        super().verify_()
        _verify_position(self.get_mixed_position(), self.dest)


class ReductionOp(vector.ReductionOp):
    """Combines the lanes of a vector, and an accumulator if it has one, into a scalar.

    xDSL's constructor gives it a vector for a result, and lets any kind go with any type.
    """

    def __init__(self, source: SSAValue, kind: str, accumulator: SSAValue | None = None) -> None:
        IRDLOperation.__init__(
            self,
            operands=[source, accumulator],
            result_types=[lane_type(source.type)],
            properties={"kind": vector.CombiningKindAttr(vector.CombiningKindFlag(kind))},
        )

    def verify_(self) -> None:
        super().verify_()
        kind, is_whole = self.kind.data.value, isinstance(self.dest.type, IntegerType | IndexType)
        if kind not in ("add", "mul") and kind.endswith("f") == is_whole:
            raise VerifyException(f"'{kind}' does not combine the lanes of {self.vector.type}")


@irdl_op_definition
class GatherOp(IRDLOperation):
    """Each lane of the mask loads the element that is its offset after `base[indices]`."""

    name = "vector.gather"
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    index_vec = operand_def(_FLAT)
    mask = operand_def(_FLAT)
    pass_thru = operand_def(_FLAT)
    result = result_def(_FLAT)
    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "$base `[` $indices `]` `[` $index_vec `]` `,` $mask `,` $pass_thru attr-dict `:`"
        " type($base) `,` type($index_vec) `,` type($mask) `,` type($pass_thru)"
        " `into` type($result)"
    )

    def __init__(
        self,
        base: SSAValue,
        indices: Sequence[SSAValue],
        offsets: SSAValue,
        mask: SSAValue,
        pass_thru: SSAValue,
    ) -> None:
        operands = [base, indices, offsets, mask, pass_thru]
        super().__init__(operands=operands, result_types=[pass_thru.type])

    def verify_(self) -> None:
        _expect("the result", self.result.type, self.pass_thru.type)
        _verify_indexed(self, self.result)


@irdl_op_definition
class ScatterOp(IRDLOperation):
    """The store that matches `vector.gather`. Of lanes with one offset, the last wins."""

    name = "vector.scatter"
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    index_vec = operand_def(_FLAT)
    mask = operand_def(_FLAT)
    value_to_store = operand_def(_FLAT)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        "$base `[` $indices `]` `[` $index_vec `]` `,` $mask `,` $value_to_store attr-dict `:`"
        " type($base) `,` type($index_vec) `,` type($mask) `,` type($value_to_store)"
    )

    def __init__(
        self,
        base: SSAValue,
        indices: Sequence[SSAValue],
        offsets: SSAValue,
        mask: SSAValue,
        value: SSAValue,
    ) -> None:
        super().__init__(operands=[base, indices, offsets, mask, value])

    def verify_(self) -> None:
        _verify_indexed(self, self.value_to_store)


@irdl_op_definition
class StepOp(IRDLOperation):
    """The indices 0, 1, 2 and so on."""

    name = "vector.step"
    result = result_def(_FLAT)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, lanes: int) -> None:
        super().__init__(result_types=[VectorType(IndexType(), [lanes])])

    def verify_(self) -> None:
        _expect("each lane", lane_type(self.result.type), IndexType())


@irdl_op_definition
class SplatOp(IRDLOperation):
    """A scalar in every lane."""

    name = "vector.splat"
    input = operand_def(_LANE)
    aggregate = result_def(VectorType.constr(_LANE))
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($aggregate)"

    def __init__(self, value: SSAValue, lanes: int) -> None:
        super().__init__(operands=[value], result_types=[VectorType(value.type, [lanes])])


@irdl_op_definition
class ConstantMaskOp(IRDLOperation):
    """`vector.constant_mask [3] : vector<8xi1>` has the first three lanes."""

    name = "vector.constant_mask"
    mask_dim_sizes = prop_def(_Numbers)
    result = result_def(_FLAT)
    traits = traits_def(Pure())
    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"

    def __init__(self, count: int, lanes: int) -> None:
        type = VectorType(IntegerType(1), [lanes])
        super().__init__(result_types=[type], properties={"mask_dim_sizes": _numbers(count)})

    @property
    def count(self) -> int:
        """How many of the first lanes are set."""
        return _only(self.mask_dim_sizes)

    def verify_(self) -> None:
        _verify_mask(self.result, self.result)
        if not 0 <= self.count <= lane_shape(self.result.type)[0]:
            raise VerifyException(f"{self.result.type} cannot have {self.count} lanes set")


def _verify_slice(part: SSAValue, whole: SSAValue, offset: int, strides: _Numbers) -> None:
    _expect("each lane", lane_type(part.type), lane_type(whole.type))
    if _only(strides) != 1:
        raise VerifyException(f"the stride must be 1, but is {_only(strides)}")
    if not 0 <= offset <= lane_shape(whole.type)[0] - lane_shape(part.type)[0]:
        raise VerifyException(f"{part.type} at lane {offset} is not within {whole.type}")


@irdl_op_definition
class ExtractStridedSliceOp(IRDLOperation):
    """Consecutive lanes of a vector."""

    name = "vector.extract_strided_slice"
    vector = operand_def(_FLAT)
    offsets = prop_def(_Numbers)
    sizes = prop_def(_Numbers)
    strides = prop_def(_Numbers)
    result = result_def(_FLAT)
    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$vector attr-dict `:` type($vector) `to` type($result)"

    def __init__(self, source: SSAValue, offset: int, lanes: int) -> None:
        type = VectorType(lane_type(source.type), [lanes])
        where = {"offsets": _numbers(offset), "sizes": _numbers(lanes), "strides": _numbers(1)}
        super().__init__(operands=[source], result_types=[type], properties=where)

    @property
    def offset(self) -> int:
        """The first lane that it takes."""
        return _only(self.offsets)

    def verify_(self) -> None:
        _verify_slice(self.result, self.vector, self.offset, self.strides)
        if (_only(self.sizes),) != lane_shape(self.result.type):
            raise VerifyException(f"{_only(self.sizes)} lanes are not a {self.result.type}")


@irdl_op_definition
class InsertStridedSliceOp(IRDLOperation):
    """A vector with consecutive lanes replaced."""

    name = "vector.insert_strided_slice"
    source = operand_def(_FLAT)
    dest = operand_def(VarConstraint("T", _FLAT))
    offsets = prop_def(_Numbers)
    strides = prop_def(_Numbers)
    result = result_def(VarConstraint("T", _FLAT))
    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$source `,` $dest attr-dict `:` type($source) `into` type($dest)"

    def __init__(self, source: SSAValue, dest: SSAValue, offset: int) -> None:
        where = {"offsets": _numbers(offset), "strides": _numbers(1)}
        super().__init__(operands=[source, dest], result_types=[dest.type], properties=where)

    @property
    def offset(self) -> int:
        """The first lane that it replaces."""
        return _only(self.offsets)

    def verify_(self) -> None:
        _verify_slice(self.source, self.dest, self.offset, self.strides)


VECTOR = extended(
    vector.Vector,
    [
        *[MaskedLoadOp, MaskedStoreOp, GatherOp, ScatterOp, ExtractOp, InsertOp, ReductionOp],
        *[StepOp, SplatOp, ConstantMaskOp, ExtractStridedSliceOp, InsertStridedSliceOp],
    ],
)
