"""What a module says of users' schedules: which there are, and the parameters chosen for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ...dialects.tile.steps import ScheduleOp
from ...support.errors import TegulaError
from ...support.ir.locations import blaming, error_at
from ...support.ir.records import from_attributes, plain_value, to_attribute, to_attributes

PARAMETERS = "tile.parameters"  # Of an operator, and then of its kernel: those of its schedule.
DECLARED = "tegula.schedules"  # Of a module, until there are kernels to write their steps for.

Choice: TypeAlias = int | str | bool
Space: TypeAlias = Mapping[str, Sequence[Choice]]


@dataclass(frozen=True)
class Declaration:
    """Kernels that answer to the name `subject` will get a user's schedule on a kind of device."""

    subject: str
    device: str
    schedule: str
    """The function's name and a digest of its source, by which its tuning results are kept."""
    space: Space

    def attribute(self) -> DictionaryAttr:
        space = {name: ArrayAttr(map(to_attribute, each)) for name, each in self.space.items()}
        return DictionaryAttr(to_attributes(self, ("space",)) | {"space": DictionaryAttr(space)})

    @staticmethod
    def of(attribute: DictionaryAttr) -> "Declaration":
        fields: dict[str, Attribute] = dict(attribute.data)
        space = fields.pop("space", DictionaryAttr({}))
        if not isinstance(space, DictionaryAttr) or not all(
            isa(values, ArrayAttr) and values.data for values in space.data.values()
        ):
            raise TegulaError(f"needs 'space' to map parameters to lists of values, not {space}")
        choices = {name: plain_value(values) for name, values in space.data.items()}
        return from_attributes(Declaration, fields, space=choices)


def declarations(module: ModuleOp) -> list[Declaration]:
    """The one that takes precedence comes first."""
    attribute = module.attributes.get(DECLARED, ArrayAttr[DictionaryAttr]([]))
    if not isa(attribute, ArrayAttr[DictionaryAttr]):
        raise error_at(module, f"'{DECLARED}' must be a list of dictionaries, not {attribute}")
    try:
        return list(map(Declaration.of, attribute))
    except TegulaError as error:
        raise error_at(module, f"'{DECLARED}' {error.message}") from None


def set_declarations(module: ModuleOp, declared: Sequence[Declaration]) -> None:
    if declared:
        module.attributes[DECLARED] = ArrayAttr(each.attribute() for each in declared)
    else:
        module.attributes.pop(DECLARED, None)


def scheduled_by_users(module: ModuleOp, device: str | None = None) -> set[str]:
    """The subjects of its `tile.schedule` ops, and those declared for this device or for any."""
    written = (op.subject.data for op in module.ops if isinstance(op, ScheduleOp))
    declared = (each.subject for each in declarations(module) if device in (None, each.device))
    return {*written, *declared}


def parameters_of(op: Operation) -> dict[str, Any]:
    attribute = op.attributes.get(PARAMETERS, DictionaryAttr({}))
    if not isinstance(attribute, DictionaryAttr):
        raise error_at(op, f"'{PARAMETERS}' must be a dictionary, but it is {attribute}")
    with blaming(op):
        return {name: plain_value(value) for name, value in attribute.data.items()}
