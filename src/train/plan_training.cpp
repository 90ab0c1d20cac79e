// Planning alone, for this machine's device or for one that is not here.
#include "core/check.h"
#include "device/open_backend.h"
#include "train/fit_options.h"
#include "train/planner.h"

namespace fulltilt {
namespace {

/// It can only say what it is.
class AbsentDevice final : public Backend {
 public:
  AbsentDevice(std::string name, int64_t replicas) : name_(std::move(name)), board_(board_named(name_)) {
    if (replicas < 0 || replicas > board_.devices)
      fail("{} has {} device{}, so it cannot run {} replicas", name_, board_.devices, board_.devices == 1 ? "" : "s",
           replicas);
    replicas_ = replicas == automatic ? board_.devices : replicas;
  }

  DeviceInfo device() const override {
    return {.name = name_, .present = false, .replicas = replicas_, .has_bfloat16 = true};
  }
  Replicas replicas() const override { return {replicas_, 0, replicas_}; }
  DeviceTraits traits() const override {
    return {false, std::string(board_.chip.kinds[1]), board_.chip.memory_bytes(), board_.devices - replicas_};
  }
  BufferPtr upload(const Array& /*array*/) override { refuse(); }
  Array download(const Buffer& /*buffer*/) override { refuse(); }
  std::unique_ptr<Executable> compile(const Program& /*program*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { fault("a plan has used a device that is not here"); }

  std::string name_;
  Board board_;
  int64_t replicas_ = 1;
};

}  // namespace

Plan plan_training(const Model& model, const TrainerOptions& trainer, const std::optional<Dataset>& data,
                   const FitOptions& fit, const PlanOptions& options) {
  const std::string& target = options.target;
  if (!target.empty() && trainer.hardware.device != "auto") fail("give either a device or a target, not both");
  Engine engine(model, trainer,
                target.empty() ? open_backend(trainer.hardware)
                               : std::make_unique<AbsentDevice>(target, trainer.hardware.replicas));
  require_valid(fit, engine, data ? &*data : nullptr);
  engine.require_settings(Task::train);
  std::unique_ptr<Feed> stream;
  if (data && data->is_stream()) {
    stream = open_feed(engine, Task::train, *data, training_options(fit, fit.batch_size), UINT64_MAX);
    stream->start({});
    if (!stream->has_next()) fail("{} gave no batches", data->name());
  }
  return plan_run(engine, fit,
                  {.use = target.empty() ? PlanUse::answer : PlanUse::estimate,
                   .data = data ? &*data : nullptr,
                   .stream = stream.get(),
                   .imagined_example = options.example})
      .plan;
}

}  // namespace fulltilt
