"""Work stealing, in LLVM IR: how a kernel hands a loop to its workers, and how they divide it.

Each thread of a call has a worker slot, and the slots form a ring. The caller deals a job's chunks
out to their queues in that order, so a thread gets the same part of one kernel after another and
finds it in its cache. A thread takes from the front of its own queue, and then steals from the back
of the others'. So a worker that the system has not scheduled delays nobody, unless it is in the
middle of a chunk.

Slots are never freed, so a thread may look at any, however late it is. A job cannot end while a
claimed chunk is unreported, so only then may the rest of its slot be read.
"""

from ...support.devices.cpu import MAX_THREADS

PARALLEL = "tegula.parallel"

_CHUNKS_PER_THREAD = 64
_CLAIM_SHIFT = 2  # A claim takes a quarter of what is left of a queue, so the last are small.
_YIELD_MICROSECONDS = 20  # A waiting worker offers its core to others this often.
_SPIN_MICROSECONDS = 300  # Any waiting thread sleeps after this long.

SLOT_BYTES = 128
# A worker learns all of a job from one cache line. A queue has its first chunk in its upper half
# and its end in the lower, and is 0 if it is empty. The caller's slot counts the job's chunks down.
_FIRST_LINE = ["queue", "function", "context", "items", "chunks", "caller", "next", "asleep"]
_SLOT = [*_FIRST_LINE, "unfinished", "status", "lock", "taken"]
# The workers that a call has taken from the pool. Saved kernels read the first field.
_WORKERS = ["fork", "caller", "size"]


def _fields(layout: list[str], base: str, names: str) -> str:
    offsets = {name: 8 * layout.index(name) for name in names.split()}
    lines = (f"%{base}.{x} = getelementptr i8, ptr %{base}, i64 {n}" for x, n in offsets.items())
    return "\n  ".join(lines)


def slot_fields(slot: str, names: str) -> str:
    """Defines `%SLOT.NAME` as the address of each of these fields of `%SLOT`."""
    return _fields(_SLOT, slot, names)


def workers_fields() -> str:
    return _fields(_WORKERS, "workers", " ".join(_WORKERS))


# All that a kernel's own object holds of this.
PARALLEL_IR = f"""
; Calls function(context, begin, end) on ranges that cover range(items), which is not empty.
define internal i64 @{PARALLEL}(ptr %workers, ptr %function, ptr %context, i64 %items)
    noinline #0 {{
  %nobody = icmp eq ptr %workers, null
  br i1 %nobody, label %alone, label %together
alone:
  %own = call i64 %function(ptr %context, i64 0, i64 %items)
  ret i64 %own
together:
  %fork = load ptr, ptr %workers
  %status = call i64 %fork(ptr %workers, ptr %function, ptr %context, i64 %items)
  ret i64 %status
}}
"""

_WAITING_IR = f"""
; Spins, and then sleeps, until the word is or is not 0. Returns whether it gave up its core.
define internal i1 @await(ptr %slot, ptr %word, i1 %for.zero) nounwind {{
entry:
  {slot_fields("slot", "asleep lock")}
  br label %begin
begin:
  %slept = phi i1 [false, %entry], [true, %sleep]
  %start = call i64 @llvm.readcyclecounter()
  br label %poll
poll:
  %gave.way = phi i1 [%slept, %begin], [%gave.way, %pause], [%gave.way, %offer], [true, %yield]
  %since = phi i64 [%start, %begin], [%since, %pause], [%since, %offer], [%back, %yield]
  %value = load atomic i64, ptr %word acquire, align 8
  %zero = icmp eq i64 %value, 0
  %ready = icmp eq i1 %zero, %for.zero
  br i1 %ready, label %done, label %pause
pause:
  call void @pause()
  %due = call i1 @elapsed(i64 %since, i64 {_YIELD_MICROSECONDS})
  br i1 %due, label %idle, label %poll
idle:
  %long = call i1 @elapsed(i64 %start, i64 {_SPIN_MICROSECONDS})
  br i1 %long, label %announce, label %offer
offer:  ; A caller waits only for the end of a chunk, and would lose a whole time slice.
  br i1 %for.zero, label %poll, label %yield
yield:
  call void @yield()
  %back = call i64 @llvm.readcyclecounter()
  br label %poll
announce:
  store atomic i64 1, ptr %slot.asleep seq_cst, align 8
  %last = load atomic i64, ptr %word seq_cst, align 8
  %last.zero = icmp eq i64 %last, 0
  %late = icmp eq i1 %last.zero, %for.zero
  br i1 %late, label %retract, label %sleep
retract:  ; Whoever clears the flag releases the lock, and that must not be left over.
  %flag = atomicrmw xchg ptr %slot.asleep, i64 0 seq_cst
  %unseen = icmp ne i64 %flag, 0
  br i1 %unseen, label %done, label %sleep
sleep:
  %lock = load ptr, ptr %slot.lock
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %begin
done:
  ret i1 %gave.way
}}

define internal void @wake(ptr %slot) nounwind {{
  {slot_fields("slot", "asleep lock")}
  %flag = load atomic i64, ptr %slot.asleep seq_cst, align 8
  %awake = icmp eq i64 %flag, 0
  br i1 %awake, label %done, label %clear
clear:
  %still = atomicrmw xchg ptr %slot.asleep, i64 0 seq_cst
  %cleared = icmp eq i64 %still, 0
  br i1 %cleared, label %done, label %release
release:
  %lock = load ptr, ptr %slot.lock
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}}
"""

_WORKING_IR = f"""
; Runs a slot's chunks until none is unclaimed, or the quantum is over. Returns whether it is.
define internal i1 @drain(ptr %slot, i1 %own, i64 %since, i64 %quantum) nounwind {{
entry:
  {slot_fields("slot", "queue function context items chunks caller")}
  br label %look
look:
  %finished = phi i64 [0, %entry], [%finished, %claim], [%more, %run]
  %worst = phi i64 [0, %entry], [%worst, %claim], [%worse, %run]
  %queue = load atomic i64, ptr %slot.queue monotonic, align 8
  %empty = icmp eq i64 %queue, 0
  br i1 %empty, label %leave, label %claim
claim:
  %front = lshr i64 %queue, 32
  %back = and i64 %queue, 4294967295
  %left = sub i64 %back, %front
  %rounded = add i64 %left, {(1 << _CLAIM_SHIFT) - 1}
  %count = lshr i64 %rounded, {_CLAIM_SHIFT}
  %shifted = shl i64 %count, 32
  %without.front = add i64 %queue, %shifted
  %without.back = sub i64 %queue, %count
  %shorter = select i1 %own, i64 %without.front, i64 %without.back
  %all = icmp eq i64 %count, %left
  %rest = select i1 %all, i64 0, i64 %shorter
  %attempt = cmpxchg ptr %slot.queue, i64 %queue, i64 %rest acquire monotonic
  %claimed = extractvalue {{i64, i1}} %attempt, 1
  br i1 %claimed, label %run, label %look
run:
  %function = load ptr, ptr %slot.function
  %context = load ptr, ptr %slot.context
  %items = load i64, ptr %slot.items
  %chunks = load i64, ptr %slot.chunks
  %tail = sub i64 %back, %count
  %first = select i1 %own, i64 %front, i64 %tail
  %after = add i64 %first, %count
  %begin = call i64 @scaled(i64 %first, i64 %items, i64 %chunks)
  %end = call i64 @scaled(i64 %after, i64 %items, i64 %chunks)
  %status = call i64 %function(ptr %context, i64 %begin, i64 %end)
  %worse = call i64 @llvm.umax.i64(i64 %worst, i64 %status)
  %more = add i64 %finished, %count
  %over = call i1 @elapsed(i64 %since, i64 %quantum)
  br i1 %over, label %leave, label %look
leave:
  %expired = phi i1 [false, %look], [true, %run]
  %completed = phi i64 [%finished, %look], [%more, %run]
  %outcome = phi i64 [%worst, %look], [%worse, %run]
  %any = icmp ne i64 %completed, 0
  br i1 %any, label %report, label %done
report:
  %caller = load ptr, ptr %slot.caller
  {slot_fields("caller", "unfinished status")}
  atomicrmw umax ptr %caller.status, i64 %outcome monotonic
  %before = atomicrmw sub ptr %caller.unfinished, i64 %completed seq_cst
  %is.last = icmp eq i64 %before, %completed
  br i1 %is.last, label %finish, label %done
finish:
  call void @wake(ptr %caller)
  br label %done
done:
  ret i1 %expired
}}

; Drains its own slot and then the others of the ring, which a late worker may no longer be in.
define internal i1 @work(ptr %home, i64 %since, i64 %quantum) nounwind {{
entry:
  br label %visit
visit:
  %slot = phi ptr [%home, %entry], [%following, %step]
  %visited = phi i64 [1, %entry], [%more, %step]
  %own = icmp eq ptr %slot, %home
  %expired = call i1 @drain(ptr %slot, i1 %own, i64 %since, i64 %quantum)
  br i1 %expired, label %done, label %step
step:
  %following = call ptr @after(ptr %slot)
  %more = add i64 %visited, 1
  %away = icmp ne ptr %following, %home
  %few = icmp ult i64 %visited, {MAX_THREADS}
  %again = and i1 %away, %few
  br i1 %again, label %visit, label %done
done:
  ret i1 %expired
}}

define internal ptr @after(ptr %slot) alwaysinline nounwind {{
  {slot_fields("slot", "next")}
  %next = load atomic ptr, ptr %slot.next acquire, align 8
  ret ptr %next
}}

define internal i64 @scaled(i64 %x, i64 %times, i64 %over) alwaysinline nounwind {{
  %product = mul i64 %x, %times
  %quotient = udiv i64 %product, %over
  ret i64 %quotient
}}
"""

_FORKING_IR = f"""
; What `{PARALLEL}` does if it has workers.
define internal i64 @fork(ptr %workers, ptr %function, ptr %context, i64 %items) nounwind {{
entry:
  {workers_fields()}
  %caller = load ptr, ptr %workers.caller
  %size = load i64, ptr %workers.size
  {slot_fields("caller", "unfinished status")}
  %wanted = mul i64 %size, {_CHUNKS_PER_THREAD}
  %chunks = call i64 @llvm.umin.i64(i64 %items, i64 %wanted)
  store i64 0, ptr %caller.status
  store i64 %chunks, ptr %caller.unfinished
  br label %deal
deal:
  %slot = phi ptr [%caller, %entry], [%following, %deal]
  %served = phi i64 [1, %entry], [%more, %deal]
  %front = phi i64 [0, %entry], [%back, %deal]
  {slot_fields("slot", "queue function context items chunks")}
  store ptr %function, ptr %slot.function
  store ptr %context, ptr %slot.context
  store i64 %items, ptr %slot.items
  store i64 %chunks, ptr %slot.chunks
  %later = sub i64 %size, %served
  %theirs = call i64 @scaled(i64 %later, i64 %chunks, i64 %size)
  %back = sub i64 %chunks, %theirs
  %upper = shl i64 %front, 32
  %range = or i64 %upper, %back
  %none = icmp eq i64 %front, %back
  %queue = select i1 %none, i64 0, i64 %range
  store atomic i64 %queue, ptr %slot.queue release, align 8
  %following = call ptr @after(ptr %slot)
  %more = add i64 %served, 1
  %dealt = icmp eq ptr %following, %caller
  br i1 %dealt, label %publish, label %deal
publish:
  fence seq_cst
  br label %wake.next
wake.next:
  %previous = phi ptr [%caller, %publish], [%worker, %wake.next]
  %worker = call ptr @after(ptr %previous)
  call void @wake(ptr %worker)
  %all.awake = icmp eq ptr %worker, %caller
  br i1 %all.awake, label %join, label %wake.next
join:
  call i1 @work(ptr %caller, i64 0, i64 -1)
  call i1 @await(ptr %caller, ptr %caller.unfinished, i1 true)
  %status = load i64, ptr %caller.status
  ret i64 %status
}}
"""

WORK_STEALING_IR = _WAITING_IR + _WORKING_IR + _FORKING_IR
