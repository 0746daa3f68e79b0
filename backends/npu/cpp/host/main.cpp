// One core's kernels, in a process of their own. It obeys process.py, and watches their accesses.
//
// The simulator shares a file with it: first the buffers, far apart, and then a byte of marks for
// each of their bytes.

#include "counts.hpp"
#include "entry.hpp"
#include "tables.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <initializer_list>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <tegula/runtime.hpp>
#include <unistd.h>
#include <vector>

using namespace tegula::host;

namespace {

// These agree with process.py and arena.py.
enum Command : uint64_t { load_library, call_kernel, resume };
enum Report : uint64_t {
  returned, failed, signalled, timed_out, outside, read_ahead, misaligned,
  cascade_put, cascade_get, stream_put, stream_get, lock_equal, lock_take, lock_release,
};
enum Mark : uint8_t { inside = 1, read_first = 2, written = 4, margin = 8 };

constexpr size_t cascade_bytes = 64, most_payload = 4096, most_frames = 32;
constexpr uintptr_t arena_hint = uintptr_t(1) << 36; // No index of 32 bits reaches anything else.
constexpr uintptr_t stack_reach = 1 << 28;
constexpr ptrdiff_t margin_bytes = 512; // Around a table, in which a read only gets a warning.
constexpr int ticks_per_second = 4;

int commands, reports;
uint8_t *arena, *marks;
size_t arena_bytes, vector_bytes;
uintptr_t stack_top;
pid_t parent;
long most_ticks;
volatile sig_atomic_t is_running, ticks;
bool has_read_ahead; // In this call.
std::vector<Table> tables;

template <class Transfer, class Byte> void move_all(Transfer transfer, int fd, Byte *at, size_t n) {
  while (n) {
    ssize_t moved = transfer(fd, at, n);
    if (moved > 0)
      at += moved, n -= moved;
    else if (moved == 0 || errno != EINTR)
      _exit(0); // The simulator has gone.
  }
}

// With the counts since the last report.
void send(Report report, uint64_t first, uint64_t second, const void *data = "", size_t bytes = 0) {
  static struct {
    uint64_t report, first, second, kinds, bytes;
    Count rest[most_counts + most_payload / sizeof(Count)];
  } message;
  is_running = false;
  fflush(stdout);
  Count *end = take_counts(message.rest);
  message.report = report, message.first = first, message.second = second;
  message.kinds = end - message.rest, message.bytes = bytes;
  memcpy(end, data, bytes);
  move_all(write, reports, (char *)&message, (char *)end + bytes - (char *)&message);
}

struct {
  uint64_t command, bytes, payload[most_payload / 8];
} order;

const uint64_t *receive() {
  move_all(read, commands, (char *)&order, 16);
  move_all(read, commands, (char *)order.payload, order.bytes);
  ticks = 0, is_running = true;
  return order.payload;
}

const uint64_t *ask(Report report, uint64_t first = 0, uint64_t second = 0, const void *data = "",
                    size_t bytes = 0) {
  send(report, first, second, data, bytes);
  return receive();
}

sigjmp_buf *unwinding;

// A kernel that has written over its stack makes the unwinder crash, after the frames that matter.
__attribute__((noinline)) void find_callers(void *(&frames)[most_frames]) {
  sigjmp_buf escape;
  if (!sigsetjmp(escape, true)) {
    unwinding = &escape;
    backtrace(frames, most_frames);
  }
  unwinding = nullptr;
}

// The text is `message`, and after a zero the library and offset of each caller, one on a line.
void complain(Report report, uint64_t first, uint64_t second, const char *message = "",
              bool is_signal = false) {
  static char text[most_payload];
  size_t used = snprintf(text, sizeof text, "%.1024s", message) + 1;
  void *frames[most_frames] = {};
  find_callers(frames);
  for (size_t n = 0; n < most_frames && frames[n]; ++n) {
    Dl_info info;
    if (!dladdr(frames[n], &info) || used + strlen(info.dli_fname) + 32 > sizeof text)
      continue;
    // A frame has the address after its call, but for the one that a signal interrupted.
    bool is_exact = is_signal && n == 4;
    size_t offset = (char *)frames[n] - (char *)info.dli_fbase - !is_exact;
    used += sprintf(text + used, "%zx %s\n", offset, info.dli_fname);
  }
  ask(report, first, second, text, used);
}

void on_crash(int signal, siginfo_t *info, void *) {
  if (unwinding)
    siglongjmp(*unwinding, 1);
  complain(signalled, signal, (uintptr_t)info->si_addr, "", true);
  _exit(1);
}

void on_tick(int) {
  if (getppid() != parent)
    _exit(0);
  if (is_running && (ticks = ticks + 1) > most_ticks) {
    complain(timed_out, 0, 0, "", true);
    _exit(1);
  }
}

__attribute__((noinline)) void strayed(const void *address, size_t bytes, bool is_write) {
  size_t offset = (const uint8_t *)address - arena;
  bool is_near = !is_write && bytes <= arena_bytes - offset;
  for (size_t n = 0; is_near && n < bytes; ++n)
    is_near = marks[offset + n] & (inside | margin);
  if (!is_near || !std::exchange(has_read_ahead, true))
    complain(is_near ? read_ahead : outside, (uintptr_t)address, bytes << 1 | is_write);
}

__attribute__((noinline)) void misused(const Table &table, ptrdiff_t offset, ptrdiff_t bytes,
                                       size_t alignment, bool is_write) {
  ptrdiff_t size = table.end - table.start;
  bool is_inside = offset >= 0 && offset + bytes <= size;
  bool is_near = !is_inside && !is_write && offset >= -margin_bytes &&
                 offset + bytes <= size + margin_bytes;
  if (is_near && std::exchange(has_read_ahead, true))
    return;
  const char *verb = is_write ? "writes" : "reads", *name = table.symbol;
  if (const char *plain = name[0] == '_' ? abi::__cxa_demangle(name, 0, 0, 0) : nullptr)
    name = plain;
  char text[1024];
  if (is_inside)
    snprintf(text, sizeof text,
             "%s a vector at byte %td of its own '%s', which is no multiple of %zu", verb, offset,
             name, alignment);
  else
    snprintf(text, sizeof text, "%s bytes %td to %td of its own '%s', which has %td", verb, offset,
             offset + bytes - 1, name, size);
  complain(is_inside ? misaligned : is_near ? read_ahead : outside, 0, 0, text);
}

void check_tables(const uint8_t *address, size_t bytes, size_t alignment, bool is_write) {
  for (const Table &table : tables) {
    ptrdiff_t offset = address - table.start, size = table.end - table.start;
    if (offset < -Table::guard_bytes || offset >= size + Table::guard_bytes)
      continue;
    if (offset < 0 || offset + ptrdiff_t(bytes) > size || offset % alignment)
      misused(table, offset, bytes, alignment, is_write);
    return;
  }
}

inline void check(const void *address, size_t bytes, size_t alignment, bool is_write) {
  uintptr_t offset = (const uint8_t *)address - arena;
  if (offset >= arena_bytes)
    return check_tables((const uint8_t *)address, bytes, alignment, is_write);
  if (alignment > 1 && (uintptr_t)address % alignment)
    complain(misaligned, (uintptr_t)address, alignment << 1 | is_write);
  if (bytes > arena_bytes - offset)
    return strayed(address, bytes, is_write);
  uint8_t all = inside;
  for (uint8_t *at = marks + offset, *end = at + bytes; at < end; ++at) {
    all &= *at;
    *at |= is_write ? written : ~*at >> 1 & read_first;
  }
  if (!all)
    strayed(address, bytes, is_write);
}

inline void access(const void *address, size_t bytes, size_t alignment, bool is_write) {
  (is_write ? store_count : load_count) +=
      bytes <= 16 ? 1 : (bytes + vector_bytes - 1) / vector_bytes;
  check(address, bytes, alignment, is_write);
}

// What the host keeps on its stack, a core has mostly in registers.
inline void plain_access(const void *address, size_t bytes, bool is_write) {
  using tegula::runtime::modes;
  if (stack_top - (uintptr_t)address > stack_reach &&
      (uintptr_t)address - (uintptr_t)&modes >= sizeof modes && bytes)
    access(address, bytes, 1, is_write);
}

void *opened(const char *path, int flags) {
  void *library = dlopen(path, RTLD_LAZY | flags);
  if (!library) {
    fprintf(stderr, "%s\n", dlerror());
    _exit(127); // As the loader does when it finds a function missing.
  }
  return library;
}

// The payload is the number of arguments, those, and the names of the library and the kernel.
uint64_t call(const uint64_t *payload) {
  const char *path = (const char *)(payload + 1 + payload[0]), *name = path + strlen(path) + 1;
  char entry_name[most_payload + 16];
  sprintf(entry_name, "tegula_entry_%s", name);
  void *library = opened(path, RTLD_LOCAL);
  auto entry = (const Entry *)dlsym(library, entry_name);
  has_read_ahead = false;
  return entry->call(dlsym(library, name), payload + 1);
}

void handle_signals() {
  static char spare[1 << 17]; // For a kernel that has used up the stack.
  stack_t stack = {};
  stack.ss_sp = spare, stack.ss_size = sizeof spare;
  sigaltstack(&stack, nullptr);
  void *frame;
  backtrace(&frame, 1); // Loads the unwinder, which a handler cannot.
  struct sigaction action = {};
  action.sa_sigaction = on_crash, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT})
    sigaction(signal, &action, nullptr);
  action.sa_handler = on_tick, action.sa_flags = SA_RESTART | SA_ONSTACK;
  sigaction(SIGALRM, &action, nullptr);
  signal(SIGINT, SIG_IGN); // The simulator ends this process.
  timeval tick = {0, 1000000 / ticks_per_second};
  itimerval timer = {tick, tick};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

} // namespace

int main(int, char **arguments) {
  auto next = [&] { return atol(*++arguments); };
  commands = next(), reports = next();
  int file = next();
  arena_bytes = next(), vector_bytes = next(), most_ticks = next() * ticks_per_second;
  parent = getppid(), stack_top = (uintptr_t)__builtin_frame_address(0);
  auto map = [&](uintptr_t hint, size_t offset) {
    int rights = PROT_READ | PROT_WRITE;
    return (uint8_t *)mmap((void *)hint, arena_bytes, rights, MAP_SHARED, file, offset);
  };
  arena = map(arena_hint, 0), marks = map(0, arena_bytes);
  if (arena == MAP_FAILED || marks == MAP_FAILED)
    return perror("cannot map the buffers"), 1;
  setvbuf(stdout, nullptr, _IOLBF, 0);
  handle_signals();
  for (uint64_t result = (uintptr_t)arena;;) {
    const uint64_t *payload = ask(returned, result);
    result = order.command == call_kernel ? call(payload) : !opened((char *)payload, RTLD_GLOBAL);
  }
}

void tegula::host::add_tables(const Table *first, const Table *end) {
  tables.insert(tables.end(), first, end);
}

namespace tegula::runtime {

Modes modes;

void fail(const char *format, ...) {
  char message[1024];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  complain(failed, 0, 0, message);
  _exit(1);
}

void load(void *vector, const void *memory, size_t bytes, size_t alignment) {
  access(memory, bytes, alignment, false);
  memmove(vector, memory, bytes);
}

void store(void *memory, const void *vector, size_t bytes, size_t alignment) {
  access(memory, bytes, alignment, true);
  memmove(memory, vector, bytes);
}

void count_matrix_product(Lane a, Lane b, unsigned r, unsigned s, unsigned t) {
  count(key_of(Work::matrix_product, a, b, uint64_t(r) * s * t));
}
void count_matrix_result(Lane kept_in, unsigned lanes) {
  count(key_of(Work::matrix_result, kept_in, {}, lanes));
}
void count_product(Lane a, Lane b, unsigned lanes) { count(key_of(Work::product, a, b, lanes)); }
void count_operation(Lane of, unsigned lanes) { count(key_of(Work::operation, of, of, lanes)); }
void count_function(Lane of, unsigned lanes) { count(key_of(Work::function, of, of, lanes)); }
void count_move(unsigned bits) { count(key_of(Work::move, {}, {}, bits)); }

void put_cascade(const void *data, size_t bytes) {
  for (size_t at = 0; at < bytes; at += cascade_bytes)
    ask(cascade_put, 0, 0, (const char *)data + at, cascade_bytes);
}

void get_cascade(void *data, size_t bytes) {
  for (size_t at = 0; at < bytes; at += cascade_bytes)
    memcpy((char *)data + at, ask(cascade_get), cascade_bytes);
}

void put_stream(uint32_t word, bool is_last) { ask(stream_put, word, is_last); }
uint32_t get_stream() { return *ask(stream_get); }
void acquire_equal(unsigned id, int value) { ask(lock_equal, id, value); }
void acquire_greater_equal(unsigned id, int value) { ask(lock_take, id, value); }
void release(unsigned id, int value) { ask(lock_release, id, value); }

} // namespace tegula::runtime

// What the compiler's instrumentation calls, in place of the sanitizers' own libraries.
extern "C" {

#define ACCESSES(prefix, size)                                                                     \
  void prefix##read##size(void *address) { plain_access(address, size, false); }                   \
  void prefix##write##size(void *address) { plain_access(address, size, true); }
#define SIZES(prefix)                                                                              \
  ACCESSES(prefix, 1) ACCESSES(prefix, 2) ACCESSES(prefix, 4) ACCESSES(prefix, 8)                  \
  ACCESSES(prefix, 16)
SIZES(__tsan_)
SIZES(__tsan_unaligned_)

void __tsan_init() {}
void __tsan_vptr_read(void *) {}
void __tsan_vptr_update(void *, void *) {}
void __tsan_read_range(void *address, size_t bytes) { plain_access(address, bytes, false); }
void __tsan_write_range(void *address, size_t bytes) { plain_access(address, bytes, true); }

#define COPY(name)                                                                                 \
  void *name(void *to, const void *from, size_t bytes) {                                           \
    plain_access(from, bytes, false), plain_access(to, bytes, true);                               \
    return memmove(to, from, bytes);                                                               \
  }
#define FILL(name)                                                                                 \
  void *name(void *to, int value, size_t bytes) {                                                  \
    plain_access(to, bytes, true);                                                                 \
    return memset(to, value, bytes);                                                               \
  }
COPY(__wrap_memcpy) COPY(__wrap_memmove) COPY(__tsan_memcpy) COPY(__tsan_memmove)
FILL(__wrap_memset) FILL(__tsan_memset)

using tegula::runtime::fail;
void __ubsan_handle_out_of_bounds(void *, uintptr_t index) {
  fail("index %d is outside one of its own arrays", int(index));
}
void __ubsan_handle_type_mismatch_v1(void *, uintptr_t) {
  fail("a pointer is outside one of its own arrays");
}
void __ubsan_handle_divrem_overflow(void *, uintptr_t, uintptr_t divisor) {
  fail(divisor ? "a quotient overflows" : "it divides by zero");
}
void __ubsan_handle_missing_return(void *) { fail("a function ends without returning its value"); }
void __stack_chk_fail() { fail("it has written past one of its own arrays"); }
void __assert_fail(const char *condition, const char *, unsigned, const char *) noexcept {
  fail("the assertion '%s' does not hold", condition);
}
}
