// The exceptions that Fulltilt throws.
#pragma once

#include <stdexcept>

namespace fulltilt {

/// Something the caller can put right: a bad file, a wrong shape, a missing device. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in Fulltilt itself.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

}  // namespace fulltilt
