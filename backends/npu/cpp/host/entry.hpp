// Makes a kernel callable without knowing its type, and writes that type into the library as text.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <type_traits>
#include <utility>

namespace tegula::host {

// Each argument and the result take 64 bits: an address, an integer, or the bits of a float.
using Caller = uint64_t (*)(void *function, const uint64_t *arguments);

struct Entry {
  Caller call;
  char description[512];
};

// The letters are those of signatures.py.
template <class T> constexpr char letter() {
  if constexpr (std::is_void_v<T>)
    return 'v';
  else if constexpr (std::is_pointer_v<T> || std::is_reference_v<T>)
    return 'p';
  else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
    return sizeof(T) <= 4 ? 'i' : sizeof(T) == 8 ? 'l' : 'x';
  else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>)
    return sizeof(T) == 4 ? 'f' : 'd';
  else
    return sizeof(T) == 2 && std::is_convertible_v<T, float> ? 'h' : 'x';
}

template <class T>
using Bits = std::conditional_t<sizeof(T) == 2, uint16_t,
                                std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class T> T unpacked(uint64_t word) {
  if constexpr (std::is_reference_v<T>)
    return static_cast<T>(*reinterpret_cast<std::remove_reference_t<T> *>(word));
  else if constexpr (std::is_pointer_v<T> || std::is_integral_v<T> || std::is_enum_v<T>)
    return (T)word;
  else
    return __builtin_bit_cast(T, Bits<T>(word));
}

template <class T> uint64_t packed(T value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
    return (uint64_t)value;
  else
    return __builtin_bit_cast(Bits<T>, value);
}

template <class R, class... A>
__attribute__((no_sanitize("thread"))) uint64_t call(void *function, const uint64_t *arguments) {
  uint64_t words[sizeof...(A) + 1] = {};
  for (size_t n = 0; n < sizeof...(A); ++n)
    words[n] = arguments[n];
  auto invoke = [&]<size_t... N>(std::index_sequence<N...>) {
    return reinterpret_cast<R (*)(A...)>(function)(unpacked<A>(words[N])...);
  };
  if constexpr (letter<R>() == 'v' || letter<R>() == 'p' || letter<R>() == 'x')
    return invoke(std::index_sequence_for<A...>{}), 0;
  else
    return packed(invoke(std::index_sequence_for<A...>{}));
}

template <class R, class... A> constexpr Entry entry_of(const char *name, R (*)(A...)) {
  Entry entry{};
  if constexpr (((letter<A>() != 'x') && ...))
    entry.call = call<R, A...>;
  const char letters[] = {' ', letter<R>(), letter<A>()..., 0};
  const char *parts[] = {"\1", name, letters, "\1"};
  char *at = entry.description;
  for (const char *part : parts)
    while (*part)
      *at++ = *part++;
  return entry;
}

template <class, class R, class... A> auto type_of(R (*)(A...)) -> R (*)(A...);

} // namespace tegula::host

// The type is the source's own. Where the name is overloaded or in a namespace, it is the design's.
// A qualified name finds the variable in `tegula_absent` only if the source declares nothing.
#define TEGULA_ENTRY(name, ...)                                                                    \
  namespace tegula_absent {                                                                        \
  extern int name;                                                                                 \
  }                                                                                                \
  using namespace tegula_absent;                                                                   \
  template <class tegula_later>                                                                    \
  auto tegula_type_##name(int)->decltype(tegula::host::type_of<tegula_later>(&::name));            \
  template <class> auto tegula_type_##name(...)->std::add_pointer_t<__VA_ARGS__>;                  \
  extern "C" constexpr tegula::host::Entry tegula_entry_##name =                                   \
      tegula::host::entry_of(#name, decltype(tegula_type_##name<void>(0)){});
