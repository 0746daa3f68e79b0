"""The parts of an NPU's simulated time, as the reports name them."""

from collections.abc import Mapping

LEAST_SHARE = 0.005  # Of a cause that is worth a mention.
_NAMES = {"dram": "DRAM", "startup": "channel start-up"}


def name_of(part: str) -> str:
    return _NAMES.get(part, part)


def percent(share: float) -> str:
    """Only what is none or all is rounded to that."""
    text = f"{share:.0%}"
    if round(share, 9) in (0, 1):
        return text
    return {"0%": "<1%", "100%": ">99%"}.get(text, text)


def shares_text(shares: Mapping[str, float], most: int | None = None) -> str:
    """The largest first, without those that are not worth a mention."""
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    shown = [(name, share) for name, share in ranked[:most] if share >= LEAST_SHARE]
    return ", ".join(f"{share:.0%} {name}" for name, share in shown)
