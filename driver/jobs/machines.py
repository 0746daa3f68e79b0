"""Names for kinds of machine, by which measured results are kept."""

import hashlib
import json
from dataclasses import asdict

from ...support.devices.cpu import Cpu


def machine_name(cpu: Cpu) -> str:
    """The same for machines of one kind."""
    digest = hashlib.sha256(json.dumps(asdict(cpu)).encode()).hexdigest()
    return f"{''.join(filter(str.isalnum, cpu.name))}-{digest[:8]}"
