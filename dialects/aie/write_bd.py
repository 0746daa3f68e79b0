"""The raw command that writes a whole BD from its fields."""

from xdsl.dialects.builtin import I32, IntegerAttr
from xdsl.irdl import attr_def, irdl_op_definition, opt_attr_def
from xdsl.utils.hints import isa

from ...support.devices.npu import WORD_BYTES, Position
from ...support.devices.registers import LOCK_VALUES, bank_of
from ...support.errors import TegulaError
from .addressing import words
from .array import device_of
from .bd_limits import check_burst_length, within
from .raw import RawOp, RawWrite

_NOT_FIELDS = "column", "row", "bd_id", "burst_length", "ddr_id"


@irdl_op_definition
class WriteBdOp(RawOp):
    """Writes all of a tile's BD `bd_id`, from its fields as the hardware holds them.

    Lengths and strides count words. A stride, and `iteration_size`, are one less than they mean,
    and a size of 0 never wraps. A `lock_acq_val` of -n takes n, and one of n waits for exactly n.
    `buffer_offset` is an address in words on a MemTile, and in bytes elsewhere.
    """

    name = "aiex.npu.writebd"
    column = attr_def(IntegerAttr[I32])
    row = attr_def(IntegerAttr[I32])
    bd_id = attr_def(IntegerAttr[I32])
    buffer_length = attr_def(IntegerAttr[I32])
    buffer_offset = attr_def(IntegerAttr[I32])
    enable_packet = attr_def(IntegerAttr[I32])
    out_of_order_id = attr_def(IntegerAttr[I32])
    packet_id = attr_def(IntegerAttr[I32])
    packet_type = attr_def(IntegerAttr[I32])
    d0_size = attr_def(IntegerAttr[I32])
    d0_stride = attr_def(IntegerAttr[I32])
    d1_size = attr_def(IntegerAttr[I32])
    d1_stride = attr_def(IntegerAttr[I32])
    d2_size = attr_def(IntegerAttr[I32])
    d2_stride = attr_def(IntegerAttr[I32])
    d0_zero_before = attr_def(IntegerAttr[I32])
    d0_zero_after = attr_def(IntegerAttr[I32])
    d1_zero_before = attr_def(IntegerAttr[I32])
    d1_zero_after = attr_def(IntegerAttr[I32])
    d2_zero_before = attr_def(IntegerAttr[I32])
    d2_zero_after = attr_def(IntegerAttr[I32])
    iteration_current = attr_def(IntegerAttr[I32])
    iteration_size = attr_def(IntegerAttr[I32])
    iteration_stride = attr_def(IntegerAttr[I32])
    next_bd = attr_def(IntegerAttr[I32])
    use_next_bd = attr_def(IntegerAttr[I32])
    valid_bd = attr_def(IntegerAttr[I32])
    lock_acq_enable = attr_def(IntegerAttr[I32])
    lock_acq_id = attr_def(IntegerAttr[I32])
    lock_acq_val = attr_def(IntegerAttr[I32])
    lock_rel_id = attr_def(IntegerAttr[I32])
    lock_rel_val = attr_def(IntegerAttr[I32])
    burst_length = opt_attr_def(IntegerAttr[I32])
    """It cannot change a result, and is not timed."""
    ddr_id = opt_attr_def(IntegerAttr[I32])
    """mlir-aie no longer reads it: only `aiex.npu.address_patch` chooses an argument."""
    assembly_format = "attr-dict"

    def writes(self) -> list[RawWrite]:
        tile = Position(self.column.value.data, self.row.value.data)
        bank, number = bank_of(tile.kind, "bd"), self.bd_id.value.data
        within("the id", number, 0, bank.count - 1, str(tile))
        if self.burst_length:
            check_burst_length(self.burst_length.value.data, tile, device_of(self).npu)
        fields = {
            name: value.value.data
            for name, value in self.attributes.items()
            if name in _FIELDS and isa(value, IntegerAttr)
        }
        unit = WORD_BYTES if tile.kind == "memory" else 1
        fields["base_address"] = words("an offset", fields.pop("buffer_offset"), unit)
        for name in ("lock_acq_val", "lock_rel_val"):
            within(f"{name} =", fields[name], -LOCK_VALUES // 2, LOCK_VALUES - 1, "a BD")
            fields[name] %= LOCK_VALUES
        if tile.kind != "shim":
            _drop_third_size(fields)
        return [RawWrite(tile, bank.offset_of(number), bank.pack(fields))]


_FIELDS = WriteBdOp.get_irdl_definition().attributes.keys() - _NOT_FIELDS


def _drop_third_size(fields: dict[str, int]) -> None:
    """mlir-aie does not write `d2_size`, so it may be given only where it makes no difference."""
    sizes = [fields[f"d{n}_size"] for n in range(3)]
    total = 1
    for n, size in enumerate(sizes):
        total *= size + fields[f"d{n}_zero_before"] + fields[f"d{n}_zero_after"]
    if all(sizes) and (fields["buffer_length"] > total or fields["d2_zero_after"]):
        raise TegulaError("needs its d2_size, which mlir-aie does not write to the BD")
    del fields["d2_size"]
