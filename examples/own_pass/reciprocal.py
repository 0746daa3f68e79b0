"""A pass of your own. Try it with `tegula run MODEL --load reciprocal.py --statistics`."""

import numpy as np

from tegula.passes import Decline, constant, op, register, rule, value


@rule(op("div", value("x", element="f32"), constant("divisor")))
def multiply_by_reciprocal(x, divisor):
    """Replace a division by a constant with a multiplication, which is several times cheaper."""
    size = np.abs(divisor.stored)
    if not ((size > 1e-30) & (size < 1e30)).all():
        raise Decline("the reciprocal would overflow or lose digits")
    return x * (1 / divisor.stored)


register(multiply_by_reciprocal, before="recognize")
