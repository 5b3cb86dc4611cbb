#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace glueball {

// Python raises every kind as an MXNetError that is also the built-in exception of that name.
enum class ErrorKind { kGeneral, kValue, kIndex, kType, kNotImplemented, kMemory };

// What every invalid call throws. It leaves all arrays as they were.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace glueball
#pragma GCC visibility pop
