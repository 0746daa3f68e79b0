"""Published measurements of the NPUs, the designs that repeat them, and the fit to them."""
