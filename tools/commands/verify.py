"""`tegula verify`: check a file's signature, and nothing else of it."""

import argparse

from ...support.storage.files import read_bytes
from ...support.storage.signing import verify
from ..results import finish


def main(options: argparse.Namespace) -> int:
    name = str(options.file)
    verify(memoryview(read_bytes(options.file)), options.trusted_key, name)
    rows = [("verified", f"{name} is as it was signed with the key of {options.trusted_key}")]
    return finish(options, {"file": name, "verified": True}, rows)
