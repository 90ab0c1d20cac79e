#include "nn/traced_state.h"

#include "core/check.h"
#include "graph/primitives.h"

namespace fulltilt {

Tensor TracedState::read(const std::string& name, const TensorType& type) {
  Entry& entry = entries_[name];
  if (!entry.before.defined()) entry.before = entry.after = parameter(type, name);
  ensure(entry.before.type() == type, "a piece of state is used with two types");
  return entry.after;
}

void TracedState::write(const std::string& name, const Tensor& value) {
  read(name, value.type());
  entries_[name].after = value;
}

}  // namespace fulltilt
