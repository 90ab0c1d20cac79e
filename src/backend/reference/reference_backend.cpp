#include "backend/reference/reference_backend.h"

#include "backend/reference/interpreter.h"

namespace fulltilt::reference {
namespace {

struct ReferenceBuffer final : Buffer {
  explicit ReferenceBuffer(Value contents) : value(std::move(contents)) {}
  const TensorType& type() const override { return value.type(); }

  Value value;
};

class ReferenceExecutable final : public Executable {
 public:
  ReferenceExecutable(const Program& program, Exchange& exchange)
      : Executable(program), graph_(program.graph), exchange_(exchange) {}

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override {
    std::vector<Value> values;
    for (const BufferPtr& argument : arguments) values.push_back(dynamic_cast<ReferenceBuffer&>(*argument).value);
    std::vector<BufferPtr> results;
    for (const Value& result : interpret(graph_, values, exchange_))
      results.push_back(std::make_shared<ReferenceBuffer>(result));
    return results;
  }

  Graph graph_;
  Exchange& exchange_;
};

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(ExchangePtr exchange) : exchange_(std::move(exchange)) {}

  DeviceInfo device() const override {
    return {"reference", true, "plain float64 loops, for checking results; slow", true, replicas().count};
  }
  Replicas replicas() const override { return exchange_->replicas(); }
  BufferPtr upload(const Array& array) override { return std::make_shared<ReferenceBuffer>(Value(array)); }
  Array download(const Buffer& buffer) override { return dynamic_cast<const ReferenceBuffer&>(buffer).value.array(); }
  std::unique_ptr<Executable> compile(const Program& program) override {
    return std::make_unique<ReferenceExecutable>(program, *exchange_);
  }

 private:
  ExchangePtr exchange_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(ExchangePtr exchange) {
  return std::make_unique<ReferenceBackend>(std::move(exchange));
}

}  // namespace fulltilt::reference
