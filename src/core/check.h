// Formatted errors. An argument is printed by `glueball::to_string` if there is one for it.
#pragma once

#include <fmt/core.h>

#include <string>
#include <type_traits>

#include "glueball/error.h"
#include "glueball/layout.h"

namespace glueball {
namespace detail {

template <class T>
auto printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else {
    return to_string(value);
  }
}

template <class... Args>
using Format = fmt::format_string<decltype(printable(std::declval<const Args&>()))...>;

template <class... Printables>
std::string format_printables(fmt::string_view format, const Printables&... values) {
  return fmt::vformat(format, fmt::make_format_args(values...));
}

[[noreturn]] void throw_error(ErrorKind kind, const std::string& message);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void throw_formatted(ErrorKind kind, fmt::string_view format,
                                                            const Args&... args) {
  throw_error(kind, format_printables(format, printable(args)...));
}

}  // namespace detail

template <class... Args>
std::string text(detail::Format<Args...> format, const Args&... args) {
  return detail::format_printables(format, detail::printable(args)...);
}

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, detail::Format<Args...> format, const Args&... args) {
  detail::throw_formatted(kind, format, args...);
}

template <class... Args>
[[noreturn]] void fail(detail::Format<Args...> format, const Args&... args) {
  detail::throw_formatted(ErrorKind::kGeneral, format, args...);
}

// Say what was expected and what came. `Operator::call` adds the operator and its arguments.
template <class... Args>
[[gnu::always_inline]] inline void require(bool condition, detail::Format<Args...> format,
                                           const Args&... args) {
  if (!condition) [[unlikely]] {
    detail::throw_formatted(ErrorKind::kGeneral, format, args...);
  }
}

}  // namespace glueball
