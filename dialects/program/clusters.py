"""A cluster's description in the IR, with the keys that its file has."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from ...support.devices.cluster import Cluster, Description, cluster_from
from ...support.errors import require
from ...support.ir.locations import blaming
from ...support.ir.records import plain_value, to_attribute

CLUSTER = "tegula.cluster"  # Of the module.


def set_cluster(module: ModuleOp, description: Description) -> None:
    module.attributes[CLUSTER] = _attribute(description)


def cluster_of(module: ModuleOp) -> Cluster | None:
    if CLUSTER not in module.attributes:
        return None
    with blaming(module):
        description = _plain(module.attributes[CLUSTER])
        require(description, dict, f"'{CLUSTER}' must be a dictionary")
        return cluster_from(description)


def _attribute(value: Any) -> Attribute:
    if isinstance(value, Mapping):
        return DictionaryAttr({k: _attribute(x) for k, x in cast(Description, value).items()})
    if isinstance(value, list | tuple):
        return ArrayAttr(map(_attribute, cast(Sequence[Any], value)))
    return to_attribute(value)


def _plain(attribute: Attribute) -> Any:
    if isinstance(attribute, DictionaryAttr):
        return {key: _plain(each) for key, each in attribute.data.items()}
    return list(map(_plain, attribute)) if isa(attribute, ArrayAttr) else plain_value(attribute)
