// The public Trainer, which guards its parts against misuse and hands each call on to `fit` or to a pass.
#include <unistd.h>

#include "core/check.h"
#include "data/selection.h"
#include "data/values.h"
#include "device/open_backend.h"
#include "train/fit.h"
#include "train/pass.h"

namespace fulltilt {
namespace {

/// Has the cache report its compilations for the length of one call.
class CompileNotices {
 public:
  CompileNotices(ProgramCache& programs, const std::function<void(const std::string&)>& on_compile)
      : programs_(programs) {
    programs.set_on_compile(on_compile);
  }
  CompileNotices(const CompileNotices&) = delete;
  CompileNotices& operator=(const CompileNotices&) = delete;
  ~CompileNotices() { programs_.set_on_compile({}); }

 private:
  ProgramCache& programs_;
};

}  // namespace

struct Trainer::Impl {
  TrainerParts parts;
  pid_t process = getpid();
  bool is_fitting = false;

  void begin_pass() {
    parts.planner().plan_pass();
    // A callback's pass must stay within the plan of the run that called it.
    parts.backend().begin_call(is_fitting ? 0 : parts.planner().most_kept_bytes());
  }
};

void Trainer::Close::operator()(Impl* impl) const {
  // A forked child would wait forever for the threads of the parent's.
  if (impl->process == getpid()) delete impl;
}

Trainer::Impl& Trainer::impl() const {
  if (impl_->process != getpid())
    fail("this trainer was made before the process was forked; make a new one in the child");
  return *impl_;
}

Trainer::Trainer(Model model, TrainerOptions options) {
  std::unique_ptr<Backend> backend = open_backend(options.hardware);
  impl_.reset(new Impl{{std::move(model), std::move(options), std::move(backend)}});
}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

DeviceInfo Trainer::device() const { return impl_->parts.config().device(); }

Model Trainer::model() const { return impl_->parts.config().model(); }

void Trainer::set_learning_rate(double rate) {
  LearningRate& learning_rate = impl().parts.learning_rate();
  if (impl_->is_fitting) {
    learning_rate.set(rate);
  } else {
    learning_rate.set_initial(rate);
  }
}

void Trainer::restart() {
  if (impl().is_fitting) fail("a callback cannot restart the trainer that is running it");
  TrainerParts& parts = impl_->parts;
  parts.state().reset();
  parts.config().clear_schedule_end();
  parts.earlier_runs() = {};
  std::optional<Optimizer> optimizer = parts.config().requested_optimizer();
  if (!optimizer) return;
  optimizer->learning_rate = parts.learning_rate().initial();
  parts.learning_rate().set_initial(optimizer->learning_rate);
  // A fit leaves its last rate and its schedule's length in the model.
  if (std::optional<Optimizer>& theirs = parts.config().model().contents().settings.optimizer) theirs = optimizer;
}

History Trainer::fit(const Dataset& data, const FitOptions& options) {
  if (std::exchange(impl().is_fitting, true)) fail("a callback cannot call fit on the trainer that is running it");
  const CompileNotices notices(impl_->parts.programs(), options.on_compile);
  impl_->parts.backend().begin_call(0);
  try {
    History history = fulltilt::fit(impl_->parts, data, options);
    impl_->is_fitting = false;
    return history;
  } catch (...) {
    impl_->is_fitting = false;
    throw;
  }
}

Evaluation Trainer::evaluate(const Dataset& data, const PassOptions& options) {
  const CompileNotices notices(impl().parts.programs(), options.on_compile);
  impl_->begin_pass();
  Runner runner(impl_->parts, Task::test, data, pass_batches(options));
  Evaluation evaluation = evaluate_pass(runner, options.callbacks);
  const std::string cause = has_finite_loss(evaluation) ? "" : describe_non_finite(data);
  if (!cause.empty()) fail("the loss is not a number: {}", cause);
  return evaluation;
}

std::vector<Array> Trainer::predict(const Dataset& data, const PassOptions& options) {
  // Callbacks see the outputs so far, which must then be in order.
  const auto sorted = options.callbacks.empty() && !options.steps ? sorted_by_length(data) : std::nullopt;
  const CompileNotices notices(impl().parts.programs(), options.on_compile);
  impl_->begin_pass();
  Runner runner(impl_->parts, Task::predict, sorted ? sorted->data : data, pass_batches(options));
  std::vector<Array> outputs = predict_pass(runner, options.callbacks, data.is_stream() ? 0 : data.count());
  if (!sorted) return outputs;
  std::vector<int32_t> places(sorted->positions.size());
  for (int32_t i = 0; i < std::ssize(places); ++i) places[sorted->positions[i]] = i;
  for (Array& output : outputs) output = output.rows(places);
  return outputs;
}

}  // namespace fulltilt
