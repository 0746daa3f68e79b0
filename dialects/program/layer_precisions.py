"""How a module says what precision each of its layers has."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.utils.hints import isa

from ...support.ir.locations import blaming, error_at
from ...support.ir.records import from_attributes, to_attributes
from .precisions import LayerPrecision

LAYERS = "tegula.precisions"


def layer_precisions(module: ModuleOp) -> tuple[LayerPrecision, ...]:
    entries = module.attributes.get(LAYERS, ArrayAttr([]))
    if not isa(entries, ArrayAttr[DictionaryAttr]):
        raise error_at(module, f"'{LAYERS}' must be a list of dictionaries, but it is {entries}")
    with blaming(module):
        return tuple(from_attributes(LayerPrecision, entry.data) for entry in entries)


def set_layer_precisions(module: ModuleOp, layers: Sequence[LayerPrecision]) -> None:
    if layers:
        module.attributes[LAYERS] = ArrayAttr(DictionaryAttr(to_attributes(x)) for x in layers)
