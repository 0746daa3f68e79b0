"""xDSL's pattern driver, corrected.

Under a watch, it gives new ops the origins of the ops that they replace,
counts its patterns' work, stops patterns that undo each other, and says which pattern an exception
came from. `patches.py` makes that hold for a pass written for plain xDSL too.
"""

import dataclasses
import time
from collections import Counter
from collections.abc import Collection, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.rewriter import InsertPoint
from xdsl.traits import Pure

from ..errors import TegulaError, crash, require
from ..ir.locations import inherit_location, joint_location, source_location
from ..ir.watching import Rewrite, Watch, current_watch, watched
from ..sizes.guards import asking_for

# The rewrites that one run of the driver may make: for each op that it starts with, and besides.
BUDGET_PER_OP, BUDGET_BASE = 10, 1000
_RECENT = 200  # The rewrites that are looked at to name the patterns of a cycle.


def name_of(pattern: RewritePattern) -> str:
    return getattr(pattern, "name", type(pattern).__name__)


class _Escape(BaseException):
    """Carries an error past xDSL's handler, which would print the whole module into it."""

    def __init__(self, error: TegulaError) -> None:
        self.error = error


def _op_names(pattern: RewritePattern) -> Collection[str] | None:
    names: Collection[str] | None = getattr(pattern, "op_names", None)
    return [names] if isinstance(names, str) else names


class _Watched(RewritePattern):
    """A pattern may have `op_names`, and is then tried on no other ops."""

    def __init__(self, pattern: RewritePattern, watch: Watch, most: int) -> None:
        self._pattern, self._watch, self._most = pattern, watch, most
        self._name = name_of(pattern)
        self._tally = watch.tallies[self._name]
        self._op_names = _op_names(pattern)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (self._op_names is not None and op.name not in self._op_names) or self._watch.is_spent:
            return
        inserted, operands = list[Operation](), tuple(op.operands)
        rewriter.operation_insertion_handler.append(inserted.append)
        start = time.perf_counter()
        try:
            with asking_for(lambda: source_location(op)):
                self._pattern.match_and_rewrite(op, rewriter)
        except TegulaError as error:
            raise _Escape(error.at(source_location(op))) from None
        except Exception as error:
            culprit = f"the pattern '{self._name}', on this '{op.name}',"
            raise _Escape(crash(culprit, error).at(source_location(op))) from None
        finally:
            rewriter.operation_insertion_handler.pop()
        self._tally.tried += 1
        self._tally.seconds += time.perf_counter() - start
        if not rewriter.has_done_action:
            return
        location = joint_location([op, *_left_dead(operands if inserted else ())])
        for new in inserted:
            inherit_location(new, location)
        self._watch.reasons.pop(op, None)  # Why it was left alone earlier no longer matters.
        self._watch.record(Rewrite(self._name, op.name, source_location(op)))
        if len(self._watch.rewrites) > self._most:
            raise _Escape(_endless(self._watch.rewrites))


def _left_dead(values: Sequence[SSAValue]) -> list[Operation]:
    """The ops, constants aside, that only served to compute these values, if nothing uses them."""
    dead, waiting = dict[Operation, None](), list(values)
    while waiting:
        op = waiting.pop().owner
        if not isinstance(op, Operation) or op in dead or not (op.operands and op.has_trait(Pure)):
            continue
        if all(use.operation in dead for result in op.results for use in result.uses):
            dead[op] = None
            waiting += op.operands
    return list(dead)


def _endless(rewrites: list[Rewrite]) -> TegulaError:
    names = [f"'{name}'" for name in Counter(rewrite.name for rewrite in rewrites[-_RECENT:])]
    cause = "undo each other" if len(names) > 1 else "keeps matching its own result"
    message = (
        f"rewriting does not end: after {len(rewrites)} rewrites, {' and '.join(sorted(names))}"
    )
    return TegulaError(f"{message} {cause}", rewrites[-1].location)


def _wrapped(pattern: RewritePattern, watch: Watch, most: int) -> RewritePattern:
    if not isinstance(pattern, GreedyRewritePatternApplier):
        return _Watched(pattern, watch, most)
    inner = [_wrapped(each, watch, most) for each in pattern.rewrite_patterns]
    return dataclasses.replace(pattern, rewrite_patterns=inner)


_plain_rewrite_region = PatternRewriteWalker.rewrite_region


def watched_rewrite_region(self: PatternRewriteWalker, region: Region) -> bool:
    watch, plain = current_watch(), self.pattern
    if watch is None:
        return _plain_rewrite_region(self, region)
    most = len(watch.rewrites) + BUDGET_BASE + BUDGET_PER_OP * sum(1 for _ in region.walk())
    self.pattern = _wrapped(plain, watch, most)
    try:
        return _plain_rewrite_region(self, region)
    except _Escape as escape:
        raise escape.error from escape.error.__cause__
    finally:
        self.pattern = plain


class _Walker(PatternRewriteWalker):
    def rewrite_region(self, region: Region) -> bool:
        return watched_rewrite_region(self, region)


def apply_patterns(module: ModuleOp, patterns: Sequence[RewritePattern]) -> None:
    """Rewrite until no pattern matches, erasing dead ops on the way."""
    require(module, ModuleOp, "apply_patterns takes a module")
    require(patterns, list | tuple, "patterns must be a list")
    for pattern in patterns:
        require(pattern, RewritePattern, "a pattern must be a rule or a RewritePattern")
    with watched(current_watch() or Watch()):
        _Walker(GreedyRewritePatternApplier(list(patterns))).rewrite_module(module)


def convert(root: Operation, patterns: Sequence[RewritePattern]) -> bool:
    """Offer each op in `root` to the patterns once, in program order, until one rewrites it.

    This is MLIR's dialect conversion, not its greedy driver: the ops that a pattern inserts are
    offered next, and no other op is looked at twice, so the time is linear. An op comes before
    the ops in its regions. Returns whether anything was rewritten.
    """
    watch, waiting = current_watch() or Watch(), list(root.walk())[::-1]
    earlier = len(watch.rewrites)
    most = earlier + BUDGET_BASE + BUDGET_PER_OP * len(waiting)
    by_name = dict[str, list[RewritePattern]]()
    general = list[RewritePattern]()
    for pattern in patterns:
        own, names = _Watched(pattern, watch, most), _op_names(pattern)
        for name in list(by_name) if names is None else names:
            by_name.setdefault(name, list(general)).append(own)
        general += [own] if names is None else []
    queued, erased = set(waiting), set[Operation]()
    try:
        while waiting:
            op = waiting.pop()
            if op in erased or not (candidates := by_name.get(op.name, general)):
                continue
            rewriter, inserted = _rewriter_at(op), list[Operation]()
            rewriter.operation_insertion_handler.append(inserted.append)
            rewriter.operation_removal_handler.append(lambda gone: erased.update(gone.walk()))
            for pattern in candidates:
                pattern.match_and_rewrite(op, rewriter)
                if rewriter.has_done_action:
                    break
            new = dict.fromkeys(x for outer in inserted for x in outer.walk() if x not in queued)
            queued.update(new)
            waiting += reversed(new)
    except _Escape as escape:
        raise escape.error from escape.error.__cause__
    return len(watch.rewrites) > earlier


def _rewriter_at(op: Operation) -> PatternRewriter:
    """An op that is in no block, such as a module, can be rewritten only within."""
    return PatternRewriter(op if op.parent else InsertPoint.at_start(op.regions[0].blocks[0]))
