#include "cli/notebook.h"

#include <unistd.h>

#include <iostream>

#include "base/log.h"
#include "base/system.h"
#include "cli/commands/commands.h"
#include "sculler/train/learner.h"

namespace sculler::cli {
namespace {

// python/sculler/_command.py is the other side. No line of the log can begin with a control character.
class AskPython : public Callback {
 public:
  void after_epoch(Learner& learner) override {
    const EpochRow& row = learner.history().back();
    Json columns{{"epoch", row.epoch}};
    for (const auto& [name, value] : columns_of(row)) columns[name] = value;
    fmt::print(stderr, "\x1e{}", to_text(columns, -1));
    std::string answer;
    std::getline(std::cin, answer);
    if (!learner.devices().any(answer == "stop")) return;
    logging::info("Stopping, as a callback asks.");
    learner.cancel(Cancel::fit);
  }
};

}  // namespace

Callbacks notebook_callbacks() {
  if (environment("SCULLER_CALLBACKS") != std::to_string(getppid())) return {};
  return {std::make_shared<AskPython>()};
}

}  // namespace sculler::cli
