"""Schedule primitives: rewrites of `tile` loops that keep a kernel's meaning.

The names here are public, and are what a primitive is written with. The modules are not. Only the
functions called `require_...` check anything: the others do as they are told.
"""

from typing import TYPE_CHECKING

from ...support.python.lazy import lazy_attributes

if TYPE_CHECKING:
    from ...support.ir.rewriting import move
    from .body import Body
    from .editing import (
        accesses_to,
        attach,
        clone,
        facts_at,
        fix_blocks,
        hoist_buffer,
        insert_before,
        is_in_range,
        is_plain,
        nest,
        refusal,
        reindex,
        require_free_labels,
        require_plain_scope,
        require_unmarked,
        substitute,
        within,
    )
    from .primitive import Primitive
    from .slicing import Statement, ops_of, statement_dependences, statements

__all__ = [
    "Body",
    "Primitive",
    "Statement",
    "accesses_to",
    "attach",
    "clone",
    "facts_at",
    "fix_blocks",
    "hoist_buffer",
    "insert_before",
    "is_in_range",
    "is_plain",
    "move",
    "nest",
    "ops_of",
    "refusal",
    "reindex",
    "require_free_labels",
    "require_plain_scope",
    "require_unmarked",
    "statement_dependences",
    "statements",
    "substitute",
    "within",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "...support.ir.rewriting": ["move"],
        ".body": ["Body"],
        ".editing": [
            *("accesses_to", "attach", "clone", "facts_at", "fix_blocks", "hoist_buffer"),
            *("insert_before", "is_in_range", "is_plain", "nest", "refusal", "reindex"),
            *("require_free_labels", "require_plain_scope", "require_unmarked"),
            *("substitute", "within"),
        ],
        ".primitive": ["Primitive"],
        ".slicing": ["Statement", "ops_of", "statement_dependences", "statements"],
    },
)


def __dir__() -> list[str]:
    return __all__
