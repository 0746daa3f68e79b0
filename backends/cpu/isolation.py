"""Tries LLVM IR in another process, since LLVM ends one in which it cannot select an op."""

import os
import subprocess
import sys

from ..runtime.objects import machine_code

_FATAL = "LLVM ERROR: "


def fatal_error(text: str) -> str | None:
    """What LLVM says as it ends a process that compiles this IR, if it does."""
    command = [sys.executable or "", "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        child = subprocess.run(command, input=text.encode(), capture_output=True, env=environment)
    except OSError:  # An embedded Python has no executable.
        return None
    _, is_fatal, said = child.stderr.decode(errors="replace").partition(_FATAL)
    if is_fatal or child.returncode < 0:
        return said.partition("\n")[0].strip() or f"signal {-child.returncode}"
    return None


if __name__ == "__main__":
    machine_code(sys.stdin.buffer.read().decode())
