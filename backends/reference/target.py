"""The declaration of `reference`. It has only tier 1, which needs no certificate."""

from ...passes.targets.declaration import Target, every_type
from ...support.storage.versions import SCHEMA_VERSION

REFERENCE = Target(
    name="reference",
    schema_version=SCHEMA_VERSION,
    operators=every_type,
    stages=None,
    takes_any_size=True,
    priority=-1,
)
