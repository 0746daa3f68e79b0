"""The threads' side of a compiled module, in LLVM IR.

A team is a block of memory that one caller and its helper threads share. The caller posts a job in
chunks, and all of them claim chunks until none is left. So a helper that the system has not
scheduled delays nobody, unless it is in the middle of a chunk. The threads themselves are Python's,
which keeps this free of any system's thread library.
"""

from ...support.calling import (
    CHUNKS,
    CONTEXT,
    DISMISSED,
    FINISHED,
    FUNCTION,
    ITEMS,
    SERVE,
    STATUS,
    THREADS,
    UNCLAIMED,
)

PARALLEL = "tegula.parallel"

_CHUNKS_PER_THREAD = 16
_SPINS_PER_YIELD = 2048  # A few microseconds; then a waiting thread offers its core to others.
_YIELD = "yield.function"


def _fields(**offsets: int) -> str:
    return "\n  ".join(
        f"%{f}.at = getelementptr i8, ptr %team, i64 {n}" for f, n in offsets.items()
    )


def team_ir(system: str) -> str:
    return _TEAM_IR.replace(_YIELD, "SwitchToThread" if system == "windows" else "sched_yield")


_TEAM_IR = f"""
declare i32 @{_YIELD}()

define internal void @tegula.pause(i64 %spins) nounwind {{
  %phase = urem i64 %spins, {_SPINS_PER_YIELD}
  %tired = icmp eq i64 %phase, {_SPINS_PER_YIELD - 1}
  br i1 %tired, label %yield, label %done
yield:
  call i32 @{_YIELD}()
  br label %done
done:
  ret void
}}

; Runs chunks until none is unclaimed. The job cannot change while a claimed chunk is unfinished.
define internal void @tegula.work(ptr %team) nounwind noinline {{
  {_fields(unclaimed=UNCLAIMED, finished=FINISHED, status=STATUS, function=FUNCTION)}
  {_fields(context=CONTEXT, items=ITEMS, chunks=CHUNKS)}
  br label %look
look:
  %left = load atomic i64, ptr %unclaimed.at monotonic, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %claim, label %done
claim:
  %fewer = sub i64 %left, 1
  %attempt = cmpxchg ptr %unclaimed.at, i64 %left, i64 %fewer acquire monotonic
  %claimed = extractvalue {{i64, i1}} %attempt, 1
  br i1 %claimed, label %run, label %look
run:
  %function = load ptr, ptr %function.at
  %context = load ptr, ptr %context.at
  %items = load i64, ptr %items.at
  %chunks = load i64, ptr %chunks.at
  %chunk = sub i64 %chunks, %left
  %from = mul i64 %chunk, %items
  %to = add i64 %from, %items
  %begin = udiv i64 %from, %chunks
  %end = udiv i64 %to, %chunks
  %status = call i64 %function(ptr %context, i64 %begin, i64 %end)
  atomicrmw umax ptr %status.at, i64 %status monotonic
  atomicrmw add ptr %finished.at, i64 1 release
  br label %look
done:
  ret void
}}

; Calls function(context, begin, end) on ranges that cover range(items), which is not empty.
define internal i64 @{PARALLEL}(ptr %team, ptr %function, ptr %context, i64 %items) noinline {{
  %nobody = icmp eq ptr %team, null
  br i1 %nobody, label %alone, label %post
alone:
  %own = call i64 %function(ptr %context, i64 0, i64 %items)
  ret i64 %own
post:
  {_fields(unclaimed=UNCLAIMED, finished=FINISHED, status=STATUS, function=FUNCTION)}
  {_fields(context=CONTEXT, items=ITEMS, chunks=CHUNKS, threads=THREADS)}
  %threads = load i64, ptr %threads.at
  %wanted = mul i64 %threads, {_CHUNKS_PER_THREAD}
  %few = icmp ult i64 %items, %wanted
  %chunks = select i1 %few, i64 %items, i64 %wanted
  store ptr %function, ptr %function.at
  store ptr %context, ptr %context.at
  store i64 %items, ptr %items.at
  store i64 %chunks, ptr %chunks.at
  store i64 0, ptr %finished.at
  store i64 0, ptr %status.at
  store atomic i64 %chunks, ptr %unclaimed.at release, align 8
  call void @tegula.work(ptr %team)
  br label %wait
wait:
  %spins = phi i64 [0, %post], [%more, %wait]
  %more = add i64 %spins, 1
  call void @tegula.pause(i64 %spins)
  %finished = load atomic i64, ptr %finished.at acquire, align 8
  %all = icmp eq i64 %finished, %chunks
  br i1 %all, label %done, label %wait
done:
  %status = load i64, ptr %status.at
  ret i64 %status
}}

; What a helper thread does until the caller dismisses the team.
define i64 @{SERVE}(ptr %unused, ptr %team) nounwind {{
start:
  {_fields(dismissed=DISMISSED)}
  br label %poll
poll:
  %spins = phi i64 [0, %start], [%more, %poll]
  %more = add i64 %spins, 1
  call void @tegula.work(ptr %team)
  call void @tegula.pause(i64 %spins)
  %dismissed = load atomic i64, ptr %dismissed.at monotonic, align 8
  %stay = icmp eq i64 %dismissed, 0
  br i1 %stay, label %poll, label %done
done:
  ret i64 0
}}
"""
