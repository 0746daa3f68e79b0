"""`tegula sign`: add a signature to a `.tgm` file or a certificate, or replace the one it has."""

import argparse

from ...backends.runtime.archive import Archive
from ...backends.runtime.container import SUFFIX, sign_container
from ...passes.targets.certificate import read_certificate
from ...support.storage.signing import signer
from ..results import finish


def main(options: argparse.Namespace) -> int:
    if options.file.suffix.lower() == SUFFIX:
        Archive(options.file)  # Nobody means to vouch for a damaged file.
        sign_container(options.file, signer(options.key))
    else:
        read_certificate(options.file).write(options.file, options.key)
    return finish(options, {"file": str(options.file)}, [("signed", str(options.file))])
