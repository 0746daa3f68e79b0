"""Quantities as people read them."""


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.1f} {unit}"


def size(count: int) -> str:
    scale, unit = (2**20, "MB") if count >= 2**20 else (2**10, "KB")
    return f"{count / scale:.1f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
