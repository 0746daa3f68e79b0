"""The native runtime, in LLVM IR: a process's thread pool, and the loop over launches.

A caller takes idle workers for as long as it runs, so concurrent callers share the pool and none
waits for another. Threads and locks are CPython's own, so no system's thread library is named.
"""

from ...support.devices.abi import CLOCK, GROW, RESET, RUN
from ...support.devices.cpu import MAX_THREADS, Cpu
from .work_stealing import SLOT_BYTES, WORK_STEALING_IR, slot_fields, workers_fields

# A worker offers its core between chunks, well within a scheduler's time slice. If another process
# wants that core, it then takes it from a worker who holds no work that others would wait for.
_QUANTUM_MICROSECONDS = 500
_RETURN_MICROSECONDS = 50_000  # Then a run goes back to Python, which may have a signal to handle.

_WORKER_BYTES = 2 * SLOT_BYTES  # Its own slot, and one for a caller whose first worker it is.
_POOL_BYTES = MAX_THREADS * _WORKER_BYTES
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
    return system + _CLOCK_IR + WORK_STEALING_IR + _POOL_IR + _RUN_IR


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
@started = internal global i64 0

; Empties the pool, in a process that has no workers: a new one, or a fork's child.
define void @{RESET}(i64 %ticks.per.microsecond) nounwind {{
  store i64 %ticks.per.microsecond, ptr @ticks.per.microsecond
  store i64 0, ptr @started
  ret void
}}

; Starts one more worker, and returns whether it could. The caller holds the GIL.
define i64 @{GROW}() nounwind {{
  %count = load i64, ptr @started
  %slot = getelementptr [{_WORKER_BYTES} x i8], ptr @pool, i64 %count
  %spare = getelementptr i8, ptr %slot, i64 {SLOT_BYTES}
  %has.slot = call i1 @init.slot(ptr %slot)
  %has.spare = call i1 @init.slot(ptr %spare)
  %has.both = and i1 %has.slot, %has.spare
  br i1 %has.both, label %start, label %failed
start:
  %thread = call i64 @PyThread_start_new_thread(ptr @serve, ptr %slot)
  %low = trunc i64 %thread to i32  ; It is a `long`, of only 32 bits on Windows.
  %refused = icmp eq i32 %low, -1
  br i1 %refused, label %failed, label %started
started:
  %more = add i64 %count, 1
  store atomic i64 %more, ptr @started release, align 8
  ret i64 1
failed:
  ret i64 0
}}

; A slot's lock is held, except between a wake and the end of the sleep that it is for.
define internal i1 @init.slot(ptr %slot) nounwind {{
  {slot_fields("slot", "next lock")}
  store [{SLOT_BYTES // 8} x i64] zeroinitializer, ptr %slot
  store ptr %slot, ptr %slot.next
  %lock = call ptr @PyThread_allocate_lock()
  %exists = icmp ne ptr %lock, null
  br i1 %exists, label %hold, label %done
hold:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 0)
  store ptr %lock, ptr %slot.lock
  br label %done
done:
  ret i1 %exists
}}

; A worker's life. It holds nothing of Python's, so it just ends with the process.
define internal void @serve(ptr %slot) nounwind {{
entry:
  {slot_fields("slot", "queue")}
  br label %wait
wait:
  %earlier = phi i64 [0, %entry], [%since, %help]
  %gave.way = call i1 @await(ptr %slot, ptr %slot.queue, i1 false)
  br label %help
help:
  %fresh = phi i1 [%gave.way, %wait], [true, %yield]
  %before = phi i64 [%earlier, %wait], [%since, %yield]
  %now = call i64 @llvm.readcyclecounter()
  %since = select i1 %fresh, i64 %now, i64 %before
  %expired = call i1 @work(ptr %slot, i64 %since, i64 {_QUANTUM_MICROSECONDS})
  br i1 %expired, label %yield, label %wait
yield:
  call void @yield()
  br label %help
}}

; Takes idle workers for up to `threads`, in the pool's order. Returns null if none is idle.
define internal ptr @acquire.workers(ptr %workers, i64 %threads) nounwind {{
entry:
  {workers_fields()}
  %started = load atomic i64, ptr @started acquire, align 8
  br label %consider
consider:
  %number = phi i64 [0, %entry], [%following, %ask], [%following, %join]
  %size = phi i64 [1, %entry], [%size, %ask], [%larger, %join]
  %first = phi ptr [null, %entry], [%first, %ask], [%caller, %join]
  %last = phi ptr [null, %entry], [%last, %ask], [%slot, %join]
  %remain = icmp ult i64 %number, %started
  %short = icmp ult i64 %size, %threads
  %again = and i1 %remain, %short
  br i1 %again, label %ask, label %done
ask:
  %slot = getelementptr [{_WORKER_BYTES} x i8], ptr @pool, i64 %number
  {slot_fields("slot", "taken")}
  %following = add i64 %number, 1
  %was = atomicrmw xchg ptr %slot.taken, i64 1 acquire
  %idle = icmp eq i64 %was, 0
  br i1 %idle, label %join, label %consider
join:
  %spare = getelementptr i8, ptr %slot, i64 {SLOT_BYTES}
  %is.first = icmp eq ptr %first, null
  %caller = select i1 %is.first, ptr %spare, ptr %first
  %previous = select i1 %is.first, ptr %spare, ptr %last
  call void @link(ptr %slot, ptr %caller, ptr %caller)
  call void @link(ptr %previous, ptr %slot, ptr %caller)
  %larger = add i64 %size, 1
  br label %consider
done:
  store ptr @fork, ptr %workers.fork
  store ptr %first, ptr %workers.caller
  store i64 %size, ptr %workers.size
  %alone = icmp eq ptr %first, null
  %result = select i1 %alone, ptr null, ptr %workers
  ret ptr %result
}}

define internal void @link(ptr %slot, ptr %next, ptr %caller) alwaysinline nounwind {{
  {slot_fields("slot", "caller next")}
  store ptr %caller, ptr %slot.caller
  store atomic ptr %next, ptr %slot.next release, align 8
  ret void
}}

; Once the first worker is let go, the caller's slot is another's, so it is only compared with.
define internal void @release.workers(ptr %workers) nounwind {{
entry:
  %nobody = icmp eq ptr %workers, null
  br i1 %nobody, label %done, label %begin
begin:
  {workers_fields()}
  %caller = load ptr, ptr %workers.caller
  %first = call ptr @after(ptr %caller)
  br label %release
release:
  %slot = phi ptr [%first, %begin], [%following, %release]
  {slot_fields("slot", "taken")}
  %following = call ptr @after(ptr %slot)
  store atomic i64 0, ptr %slot.taken release, align 8
  %all = icmp eq ptr %following, %caller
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
  %workers = call ptr @acquire.workers(ptr %record, i64 %threads)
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
  %argument.at = getelementptr i64, ptr %arguments, i64 %number
  store i64 %address, ptr %argument.at
  %following = add i64 %number, 1
  br label %argument
launch:
  %function = inttoptr i64 %kernel to ptr
  %outcome = call i64 %function(ptr %arguments, ptr %workers)
  %failed = icmp ne i64 %outcome, 0
  br i1 %failed, label %done, label %advance
advance:
  %ended = icmp eq i64 %word, 0
  br i1 %ended, label %done, label %continue
continue:
  %over = call i1 @elapsed(i64 %since, i64 {_RETURN_MICROSECONDS})
  br i1 %over, label %done, label %step
done:
  %reached = phi i64 [%position, %launch], [0, %advance], [%at, %continue]
  call void @release.workers(ptr %workers)
  store i64 %outcome, ptr %status
  ret i64 %reached
}}

define internal i64 @word(ptr %table, i64 %position) alwaysinline nounwind {{
  %at = getelementptr i64, ptr %table, i64 %position
  %word = load i64, ptr %at
  ret i64 %word
}}
"""
