// A kernel's own variables, which assembly.py lists and keeps apart.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace tegula::host {

struct Table {
  static constexpr ptrdiff_t guard_bytes = 4096;
  const uint8_t *start, *end;
  const char *symbol;
};

void add_tables(const Table *first, const Table *end);

} // namespace tegula::host

// The linker defines these in a library that has tables, which announces them when it is loaded.
#define TEGULA_ANNOUNCE_TABLES                                                                     \
  extern "C" __attribute__((weak, visibility("hidden")))                                           \
  const tegula::host::Table __start_tegula_tables[], __stop_tegula_tables[];                       \
  __attribute__((constructor)) static void tegula_announce_tables() {                              \
    tegula::host::add_tables(__start_tegula_tables, __stop_tegula_tables);                         \
  }
