"""Runs a check for many seeds in a child process, so that a crash or a hang is one more failure."""

import argparse
import contextlib
import faulthandler
import multiprocessing
import resource
import signal
import time
import traceback
import warnings
from pathlib import Path

MEMORY = 2 << 30  # Bytes of address space that a child may add.
STALL_SECONDS = 300  # Of wall time. A child that is blocked uses no CPU time.


def resident_and_mapped_bytes():
    mapped, resident, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return resident * resource.getpagesize(), mapped * resource.getpagesize()


def described(error):
    """With the last lines that led to it, or to its cause."""
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)[-3:]
    locations = " < ".join(f"{Path(x.filename).name}:{x.lineno}" for x in reversed(frames))
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]} ({locations})"


@contextlib.contextmanager
def untimed():
    """Stops the current seed's clock, for making inputs that many seeds share."""
    left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)


def _work(check, seeds, seconds, pipe):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    limit = resident_and_mapped_bytes()[1] + MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for seed in seeds:
        start, failure = time.process_time(), None
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, STALL_SECONDS)
        try:
            check(seed)
        except Exception as error:
            failure = described(error)
        pipe.send((failure, time.process_time() - start))


def outcomes(check, seeds, seconds):
    """Each seed, how it failed if it did, and its CPU time, of which it may have `seconds`."""
    context = multiprocessing.get_context("fork")
    while seeds:
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(check, seeds, seconds, theirs))
        with warnings.catch_warnings(action="ignore"):  # The child needs none of our threads.
            child.start()
        theirs.close()
        try:
            while seeds:
                seed, seeds = seeds[0], seeds[1:]
                yield seed, *ours.recv()
        except EOFError:
            child.join()
            if child.exitcode == -signal.SIGPROF:
                yield seed, f"took more than {seconds} s", seconds
            elif child.exitcode == -signal.SIGALRM:
                yield seed, f"stalled for {STALL_SECONDS} s", 0
            else:
                yield seed, f"died of {signal.strsignal(abs(child.exitcode))}", 0
        finally:
            child.kill()
            child.join()


def failures(check, seeds, seconds):
    return {seed: failure for seed, failure, _ in outcomes(check, seeds, seconds) if failure}


def main(checks, seconds, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time, in all")
    parser.add_argument("--first", type=int, default=0, help="the seed to start at")
    parser.add_argument("--seed", type=int, help="run only this one, in this process")
    options = parser.parse_args()
    check = checks[options.check]
    if options.seed is not None:
        faulthandler.enable()
        return check(options.seed)
    spent = failed = count = 0
    with contextlib.suppress(KeyboardInterrupt):
        for seed, failure, cost in outcomes(check, range(options.first, 1 << 31), seconds):
            spent, failed, count = spent + cost, failed + bool(failure), count + 1
            if failure:
                print(f"{seed}: {failure}", flush=True)
            if spent >= options.seconds:
                break
    print(f"{options.check}: {failed} of {count} seeds failed in {spent:.0f} s")
    return failed > 0
