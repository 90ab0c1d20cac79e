#include <cmath>
#include <cstring>

#include "core/check.h"
#include "core/integers.h"
#include "data/values.h"
#include "device/open_backend.h"
#include "train/fit.h"
#include "train/runner.h"

namespace fulltilt {
namespace {

/// Gathers one output's rows. It grows by doubling where the number of examples is unknown.
class OutputRows {
 public:
  explicit OutputRows(int64_t expected_rows) : expected_rows_(expected_rows) {}

  void append(const Array& record, const Execution& execution) {
    const TensorType example{record.dtype(), {record.shape().begin() + 2, record.shape().end()}};
    if (rows_ > 0 && example != example_) {
      fail("the outputs of one batch are {} and those of another {}, so they do not make one array",
           to_string(example_.shape), to_string(example.shape));
    }
    example_ = example;
    const int64_t added = execution.steps * execution.batch_size;
    if (rows_ == 0 || rows_ + added > array_.shape()[0]) resize(std::max({expected_rows_, 2 * rows_, rows_ + added}));
    std::memcpy(array_.mutable_bytes().data() + (rows_ * byte_size(example_)), record.bytes().data(),
                added * byte_size(example_));
    rows_ += added;
  }

  Array finish() {
    if (rows_ != array_.shape()[0]) resize(rows_);
    return array_;
  }

 private:
  void resize(int64_t rows) {
    Array resized(TensorType{example_.dtype, join({rows}, example_.shape)});
    std::memcpy(resized.mutable_bytes().data(), array_.bytes().data(), rows_ * byte_size(example_));
    array_ = std::move(resized);
  }

  int64_t expected_rows_;
  int64_t rows_ = 0;
  TensorType example_;
  Array array_;
};

}  // namespace

Trainer::Trainer(Model model, TrainerOptions options) {
  std::unique_ptr<Backend> backend = open_backend(options.hardware);
  engine_ = std::make_unique<Engine>(std::move(model), std::move(options), std::move(backend));
}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

DeviceInfo Trainer::device() const { return engine_->backend().device(); }

void Trainer::set_learning_rate(double rate) { engine_->set_learning_rate(rate); }

History Trainer::fit(const Dataset& data, const FitOptions& options) { return fulltilt::fit(*engine_, data, options); }

Evaluation Trainer::evaluate(const Dataset& data, const PassOptions& options) {
  Runner runner(*engine_, Task::test, data, {options.batch_size});
  Evaluation evaluation = evaluate_pass(runner);
  const std::string cause = std::isfinite(evaluation.logs.at("loss")) ? "" : describe_non_finite(data);
  if (!cause.empty()) fail("the loss is not a number: {}", cause);
  return evaluation;
}

std::vector<Array> Trainer::predict(const Dataset& data, const PassOptions& options) {
  Runner runner(*engine_, Task::predict, data, {options.batch_size});
  std::vector<OutputRows> outputs;
  runner.run_through([&](const Execution& execution) {
    outputs.resize(execution.records.size(), OutputRows(data.is_stream() ? 0 : data.examples().count()));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].append(execution.records[i], execution);
    return true;
  });
  if (outputs.empty()) fail("{} gave no batches", data.name());
  std::vector<Array> arrays(outputs.size());
  std::ranges::transform(outputs, arrays.begin(), &OutputRows::finish);
  return arrays;
}

}  // namespace fulltilt
