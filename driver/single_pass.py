"""Runs one pass, and says what an instrument is told of it."""

import sys

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..support.corrections.patches import patch_xdsl
from ..support.errors import TegulaError, crash
from ..support.ir.assumptions import dropping_lost_guards, recording_guards
from ..support.ir.watching import Remark, Watch, watched
from .context import new_context

patch_xdsl()


class Instrument:
    """Is told of each pass. It may raise an error, but must leave the module as it is."""

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        pass

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        pass

    def failed(self, current: ModulePass, module: ModuleOp, error: TegulaError) -> None:
        """The pass, or a check after it, has raised `error`. The module may be invalid."""

    def finish(self, succeeded: bool) -> None:
        """The pipeline is over for this module."""


def print_remark(remark: Remark) -> None:
    print(remark, file=sys.stderr)


def run_pass(current: ModulePass, module: ModuleOp, watch: Watch) -> None:
    try:
        with watched(watch), dropping_lost_guards(module), recording_guards(module):
            current.apply(new_context(), module)
    except TegulaError:
        raise
    except MemoryError:
        raise TegulaError(f"there is not enough memory for the pass '{current.name}'") from None
    except Exception as error:
        raise crash(f"the pass '{current.name}'", error) from error
