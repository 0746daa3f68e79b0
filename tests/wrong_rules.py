"""What the tests of `--check-each` write their faulty rules with."""

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, i64

from tegula.passes import rule

W, V = np.random.default_rng(3).standard_normal((2, 32, 32), np.float32)


def once(pattern, replacement):
    """A rule that leaves its own results alone."""

    def wrong(match, a, b):
        if "test.done" in match.ops[0].attributes:
            return None
        result = replacement(a, b)
        result.value.owner.attributes["test.done"] = IntegerAttr(1, i64)
        return result

    return rule(pattern)(wrong)
