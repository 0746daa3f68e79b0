"""How a program's arguments and results are nested: PyTorch's pytrees, reduced to their keys."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast


@dataclass(frozen=True)
class Tree:
    """A leaf has None for `children`. Those of a list or a tuple have no `keys`."""

    children: Sequence["Tree"] | None = None
    keys: Sequence[object] | None = None

    @staticmethod
    def of(spec: Any) -> "Tree":
        """From a `TreeSpec`."""
        if spec.is_leaf():
            return Tree()
        return _node(list(map(Tree.of, spec.children())), spec.context)

    @staticmethod
    def read(text: str, fields: Mapping[str, Sequence[str]]) -> "Tree":
        """From a stored one, without importing the types that it names as PyTorch would.

        `fields` are those of each named tuple.
        """

        def tree(spec: Any) -> Tree:
            if spec["type"] is None:
                return Tree()
            context = spec["context"]
            if spec["type"] == "collections.namedtuple":
                context = fields.get(context)
            elif spec["type"] == "collections.defaultdict":
                context = context["dict_context"]
            elif isinstance(context, str) and context.startswith("["):
                context = json.loads(context)
            return _node(list(map(tree, spec["children_spec"])), context)

        return tree(json.loads(text)[1])

    @property
    def leaves(self) -> int:
        return 1 if self.children is None else sum(child.leaves for child in self.children)

    def names(self, path: str = "") -> Iterator[str]:
        """A name for each leaf: its keys, or "" if no key leads to it."""
        if self.children is None:
            yield path
        for position, child in enumerate(self.children or ()):
            key = self.keys[position] if self.keys else position if path else ""
            yield from child.names(f"{path}.{key}" if path else str(key))

    def leaf_at(self, path: Sequence[object]) -> int | None:
        """The number of the leaf that these keys or positions lead to."""
        if self.children is None or not path:
            return 0 if self.children is None and not path else None
        keys = self.keys if self.keys and path[0] in self.keys else range(len(self.children))
        if path[0] not in keys:
            return None
        position = list(keys).index(cast(Any, path[0]))
        inner = self.children[position].leaf_at(path[1:])
        return None if inner is None else inner + Tree(self.children[:position]).leaves


def _node(children: Sequence[Tree], context: Any) -> Tree:
    """The context of a dataclass or a defaultdict has a list of keys among other things."""
    context = getattr(context, "_fields", context)
    parts: list[Any] = list(cast(Any, context)) if isinstance(context, list | tuple) else []
    lists = [cast(list[object], part) for part in parts if isinstance(part, list)]
    return Tree(children, next((x for x in (*lists, parts) if len(x) == len(children)), None))
