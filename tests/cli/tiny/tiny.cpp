// The command, with a model that compiles quickly, and flags that make one host misbehave.

#include <sculler/cli/app.h>
#include <sculler/graph/ops.h>
#include <sculler/nn/layers.h>
#include <sculler/train/learner.h>

#include <cstdio>
#include <thread>

using namespace sculler;

namespace {

class Mischief : public Callback {
 public:
  int rank = 0;
  int update = 3;
  int pause_ms = 0;
  std::string act;

  void after_step(Learner& learner) override {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    if (learner.devices().rank() != rank || learner.progress().step() != update) return;
    if (act == "cancel") learner.cancel(Cancel::fit);
    if (act == "cancel-epoch") learner.cancel(Cancel::epoch);
    if (act == "throw") throw std::runtime_error("a callback threw");
    if (act == "sleep") std::this_thread::sleep_for(std::chrono::hours(1));
  }

  void after_epoch(Learner& learner) override {
    const Devices& devices = learner.devices();
    if (act == "own-barrier") devices.barrier(devices.rank() == rank ? "saving alone" : "going on");
    if (act != "talk") return;
    const Arrays own{{"rank", Array::scalar(devices.rank())}};
    const int last = devices.broadcast(own, devices.processes() - 1)["rank"].values<int32_t>()[0];
    const int second = devices.gather(own)[1]["rank"].values<int32_t>()[0];
    const bool has_first = devices.any(devices.rank() == 0);
    std::fprintf(stderr, "heard %d %d %d %d\n", last, second, has_first, devices.any(false));
  }

  void after_fit(Learner& learner) override {
    if (!act.empty())
      std::fprintf(stderr, "ended at %d %d\n", learner.progress().epoch,
                   static_cast<int>(learner.progress().update));
  }
};

Model tiny(const ModelOptions& options) {
  const auto features = [](Scope s, Tensor x) {
    return flatten(relu(batch_norm(s / "bn", conv2d(s / "conv", x, 8, {.stride = 2}))));
  };
  const auto forward = [=](Scope s, Tensor x) {
    return linear(s / "fc", dropout(s / "dropout", features(s, x), options.drop_rate), options.num_classes);
  };
  return {forward,
          {.input = {.height = 8, .width = 8, .crop_pct = 1},
           .first_conv = "conv",
           .classifier = "fc",
           .features = features}};
}

// Its blocks' weights are large enough to shard, along either axis.
Model tiny_blocks(const ModelOptions& options) {
  const auto block = [](Scope s, Tensor x) {
    const Tensor hidden = batch_norm(s / "bn", tanh(linear(s / "fc1", x, 144)));
    return x + cast(linear(s / "fc2", hidden, x.dim(1)), x.dtype());
  };
  const auto forward = [=](Scope s, Tensor x) {
    x = linear(s / "stem", flatten(x), 72);
    for (int i = 0; i < 3; ++i) x = recomputed(s / "blocks" / i, x, block);
    return linear(s / "fc", x, options.num_classes);
  };
  return {forward, {.input = {.height = 8, .width = 8, .crop_pct = 1}, .classifier = "fc"}};
}

}  // namespace

int main(int argc, char** argv) {
  const auto mischief = std::make_shared<Mischief>();
  App app;
  app.add_model("tiny", tiny);
  app.add_model("tiny_blocks", tiny_blocks);
  app.flag("--act", mischief->act, "cancel, cancel-epoch, throw, sleep, own-barrier or talk");
  app.flag("--act-rank", mischief->rank, "The host that does it");
  app.flag("--act-update", mischief->update, "When");
  app.flag("--pause-ms", mischief->pause_ms, "After each update");
  app.configure([&](Recipe& recipe) { recipe.callbacks.push_back(mischief); });
  return app.run(argc, argv);
}
