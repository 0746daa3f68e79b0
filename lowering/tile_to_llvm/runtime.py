"""The native runtime, in LLVM IR: a process's pool of helper threads, and the loop over launches.

A caller takes idle helpers for as long as it runs, so concurrent callers share the pool and none
waits for another. Threads and locks are CPython's own, so no system's thread library is named.
"""

from ...support.devices.abi import CLOCK, GROW, RESET, RUN
from ...support.devices.cpu import MAX_THREADS, Cpu
from .team import SEAT_BYTES, TEAM_IR, seat_fields, team_fields

# A helper offers its core between chunks, well within a scheduler's time slice. If another process
# wants that core, it then takes it from a helper who holds no work that the team would wait for.
_QUANTUM_MICROSECONDS = 500
_TURN_MICROSECONDS = 50_000  # Then a run goes back to Python, which may have a signal to handle.

_HELPER_BYTES = 2 * SEAT_BYTES  # Its own seat, and one for a leader whose first helper it is.
_POOL_BYTES = MAX_THREADS * _HELPER_BYTES
_PAUSES = {"x86-64": "llvm.x86.sse2.pause()", "arm64": "llvm.aarch64.isb(i32 15)"}


def runtime_ir(cpu: Cpu) -> str:
    """It is the same for all CPUs of an architecture."""
    pause = _PAUSES[cpu.architecture]
    give_way = "SwitchToThread" if cpu.system == "windows" else "sched_yield"
    system = f"""
target triple = "{cpu.triple}"
declare i32 @{give_way}()

define internal void @yield() alwaysinline nounwind {{
  call i32 @{give_way}()
  ret void
}}

define internal void @pause() alwaysinline nounwind {{
  call void @{pause}
  ret void
}}
"""
    return system + _CLOCK_IR + TEAM_IR + _POOL_IR + _RUN_IR


_CLOCK_IR = f"""
@ticks.per.microsecond = internal global i64 0

define i64 @{CLOCK}() nounwind {{
  %ticks = call i64 @llvm.readcyclecounter()
  ret i64 %ticks
}}

; A negative number of microseconds never elapses.
define internal i1 @elapsed(i64 %since, i64 %microseconds) alwaysinline nounwind {{
  %now = call i64 @llvm.readcyclecounter()
  %rate = load i64, ptr @ticks.per.microsecond
  %limit = mul i64 %microseconds, %rate
  %ticks = sub i64 %now, %since
  %over = icmp ugt i64 %ticks, %limit
  ret i1 %over
}}
"""

_POOL_IR = f"""
declare i64 @PyThread_start_new_thread(ptr, ptr)
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)

@pool = internal global [{_POOL_BYTES} x i8] zeroinitializer, align 64
@helpers = internal global i64 0

; Empties the pool, in a process that has no helpers: a new one, or a fork's child.
define void @{RESET}(i64 %ticks.per.microsecond) nounwind {{
  store i64 %ticks.per.microsecond, ptr @ticks.per.microsecond
  store i64 0, ptr @helpers
  ret void
}}

; Starts one more helper, and returns whether it could. The caller holds the GIL.
define i64 @{GROW}() nounwind {{
  %count = load i64, ptr @helpers
  %seat = getelementptr [{_HELPER_BYTES} x i8], ptr @pool, i64 %count
  %spare = getelementptr i8, ptr %seat, i64 {SEAT_BYTES}
  %has.seat = call i1 @init.seat(ptr %seat)
  %has.spare = call i1 @init.seat(ptr %spare)
  %has.both = and i1 %has.seat, %has.spare
  br i1 %has.both, label %start, label %failed
start:
  %thread = call i64 @PyThread_start_new_thread(ptr @serve, ptr %seat)
  %low = trunc i64 %thread to i32  ; It is a `long`, of only 32 bits on Windows.
  %refused = icmp eq i32 %low, -1
  br i1 %refused, label %failed, label %started
started:
  %more = add i64 %count, 1
  store atomic i64 %more, ptr @helpers release, align 8
  ret i64 1
failed:
  ret i64 0
}}

; A seat's lock is held, except between a wake and the end of the sleep that it is for.
define internal i1 @init.seat(ptr %seat) nounwind {{
  {seat_fields("seat", "next lock")}
  store [{SEAT_BYTES // 8} x i64] zeroinitializer, ptr %seat
  store ptr %seat, ptr %seat.next
  %lock = call ptr @PyThread_allocate_lock()
  %exists = icmp ne ptr %lock, null
  br i1 %exists, label %hold, label %done
hold:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 0)
  store ptr %lock, ptr %seat.lock
  br label %done
done:
  ret i1 %exists
}}

; A helper's life. It holds nothing of Python's, so it just ends with the process.
define internal void @serve(ptr %seat) nounwind {{
entry:
  {seat_fields("seat", "share")}
  br label %wait
wait:
  %earlier = phi i64 [0, %entry], [%since, %help]
  %gave.way = call i1 @await(ptr %seat, ptr %seat.share, i1 false)
  br label %help
help:
  %fresh = phi i1 [%gave.way, %wait], [true, %yield]
  %before = phi i64 [%earlier, %wait], [%since, %yield]
  %now = call i64 @llvm.readcyclecounter()
  %since = select i1 %fresh, i64 %now, i64 %before
  %expired = call i1 @work(ptr %seat, i64 %since, i64 {_QUANTUM_MICROSECONDS})
  br i1 %expired, label %yield, label %wait
yield:
  call void @yield()
  br label %help
}}

; Makes a team of up to `threads`, in the pool's order. Returns it, or null if none is idle.
define internal ptr @acquire.team(ptr %team, i64 %threads) nounwind {{
entry:
  {team_fields()}
  %helpers = load atomic i64, ptr @helpers acquire, align 8
  br label %consider
consider:
  %number = phi i64 [0, %entry], [%following, %ask], [%following, %join]
  %size = phi i64 [1, %entry], [%size, %ask], [%larger, %join]
  %first = phi ptr [null, %entry], [%first, %ask], [%leader, %join]
  %last = phi ptr [null, %entry], [%last, %ask], [%seat, %join]
  %remain = icmp ult i64 %number, %helpers
  %short = icmp ult i64 %size, %threads
  %again = and i1 %remain, %short
  br i1 %again, label %ask, label %done
ask:
  %seat = getelementptr [{_HELPER_BYTES} x i8], ptr @pool, i64 %number
  {seat_fields("seat", "taken")}
  %following = add i64 %number, 1
  %was = atomicrmw xchg ptr %seat.taken, i64 1 acquire
  %idle = icmp eq i64 %was, 0
  br i1 %idle, label %join, label %consider
join:
  %spare = getelementptr i8, ptr %seat, i64 {SEAT_BYTES}
  %is.first = icmp eq ptr %first, null
  %leader = select i1 %is.first, ptr %spare, ptr %first
  %previous = select i1 %is.first, ptr %spare, ptr %last
  call void @link(ptr %seat, ptr %leader, ptr %leader)
  call void @link(ptr %previous, ptr %seat, ptr %leader)
  %larger = add i64 %size, 1
  br label %consider
done:
  store ptr @fork, ptr %team.fork
  store ptr %first, ptr %team.leader
  store i64 %size, ptr %team.size
  %alone = icmp eq ptr %first, null
  %result = select i1 %alone, ptr null, ptr %team
  ret ptr %result
}}

define internal void @link(ptr %seat, ptr %next, ptr %leader) alwaysinline nounwind {{
  {seat_fields("seat", "leader next")}
  store ptr %leader, ptr %seat.leader
  store atomic ptr %next, ptr %seat.next release, align 8
  ret void
}}

; Once the first helper is let go, the leader's seat is another's, so it is only compared with.
define internal void @release.team(ptr %team) nounwind {{
entry:
  %nobody = icmp eq ptr %team, null
  br i1 %nobody, label %done, label %begin
begin:
  {team_fields()}
  %leader = load ptr, ptr %team.leader
  %first = call ptr @after(ptr %leader)
  br label %release
release:
  %seat = phi ptr [%first, %begin], [%following, %release]
  {seat_fields("seat", "taken")}
  %following = call ptr @after(ptr %seat)
  store atomic i64 0, ptr %seat.taken release, align 8
  %all = icmp eq ptr %following, %leader
  br i1 %all, label %done, label %release
done:
  ret void
}}
"""

_RUN_IR = f"""
; Runs a script from the word `start` on, with each slot's address from a table. Returns 0 at its
; end, and otherwise the position of a step: one that failed with `status`, or one to go on from.
define i64 @{RUN}(ptr %script, ptr %addresses, i64 %start, ptr %status) nounwind {{
entry:
  %record = alloca [3 x i64]
  %threads = call i64 @word(ptr %script, i64 0)
  %most = call i64 @word(ptr %script, i64 1)
  %arguments = alloca i64, i64 %most
  %team = call ptr @acquire.team(ptr %record, i64 %threads)
  %since = call i64 @llvm.readcyclecounter()
  br label %step
step:
  %position = phi i64 [%start, %entry], [%at, %continue]
  %kernel = call i64 @word(ptr %script, i64 %position)
  %count.at = add i64 %position, 1
  %count = call i64 @word(ptr %script, i64 %count.at)
  %slots.at = add i64 %position, 2
  br label %argument
argument:
  %number = phi i64 [0, %step], [%following, %gather]
  %at = add i64 %slots.at, %number
  %word = call i64 @word(ptr %script, i64 %at)
  %complete = icmp eq i64 %number, %count
  br i1 %complete, label %launch, label %gather
gather:
  %address = call i64 @word(ptr %addresses, i64 %word)
  %place = getelementptr i64, ptr %arguments, i64 %number
  store i64 %address, ptr %place
  %following = add i64 %number, 1
  br label %argument
launch:
  %function = inttoptr i64 %kernel to ptr
  %outcome = call i64 %function(ptr %arguments, ptr %team)
  %failed = icmp ne i64 %outcome, 0
  br i1 %failed, label %done, label %advance
advance:
  %ended = icmp eq i64 %word, 0
  br i1 %ended, label %done, label %continue
continue:
  %over = call i1 @elapsed(i64 %since, i64 {_TURN_MICROSECONDS})
  br i1 %over, label %done, label %step
done:
  %reached = phi i64 [%position, %launch], [0, %advance], [%at, %continue]
  call void @release.team(ptr %team)
  store i64 %outcome, ptr %status
  ret i64 %reached
}}

define internal i64 @word(ptr %table, i64 %position) alwaysinline nounwind {{
  %at = getelementptr i64, ptr %table, i64 %position
  %word = load i64, ptr %at
  ret i64 %word
}}
"""
