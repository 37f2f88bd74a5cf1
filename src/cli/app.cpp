#include "sculler/cli/app.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/errors.h"
#include "base/log.h"
#include "base/secrets.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "sculler/models/registry.h"
#include "sculler/runtime/machine.h"
#include "sculler/tasks/tasks.h"

namespace sculler {
namespace cli {
namespace {

struct Command {
  Result (*run)(Call&);
  std::string summary;
  Words examples{};
};

const Dict<Command>& commands() {
  static const Dict<Command> all{
      {"train",
       {train,
        "Train a model, with the flags of timm's train.py",
        {"photos/ --model resnet18 --pretrained --epochs 3",
         "photos/ --labels ages.csv --task regression --model resnet18 --pretrained",
         "imagenet/ -c resnet50-a2", "--resume output/train/RUN --epochs 20"}}},
      {"validate",
       {validate,
        "Score a model on every image once, with the flags of timm's validate.py",
        {"photos/ --checkpoint output/train/RUN/model_best --per-class",
         "imagenet/ --model resnet50.a1_in1k"}}},
      {"predict",
       {predict,
        "Label pictures, with the flags of timm's inference.py; also called inference",
        {"cat.jpg more/ --checkpoint output/train/RUN/model_best", "photos/ --model resnet50 --topk 5"}}},
      {"export",
       {export_model,
        "Write a model as an ONNX file",
        {"model.onnx --checkpoint output/train/RUN/model_best"}}},
      {"import",
       {import_module,
        "Record a PyTorch module as a folder that trains without PyTorch",
        {"densenet121 OUT --pretrained", "net.py:make_model OUT --img-size 64",
         "torchvision.models:resnet18 OUT"}}},
      {"report", {report, "Compare runs on one page", {"output/train/*"}}},
      {"find-lr",
       {find_lr,
        "Suggest a learning rate, as fastai's lr_find does",
        {"photos/ --model resnet18 --fine-tune"}}},
      {"inspect",
       {inspect, "List a data set's classes, counts and bad files", {"photos/ --preview preview.png"}}},
      {"audit", {audit, "Find wrong labels, duplicates and outliers in a data set", {"photos/"}}},
      {"pack",
       {pack,
        "Write a data set as shards that load fastest, here or to a bucket",
        {"imagenet/ gs://BUCKET/imagenet"}}},
      {"compile",
       {compile,
        "Compile the training step for a TPU or GPU that need not be here",
        {"--target v4-32 --model resnet50 -b 128 --amp"}}},
      {"bench input", {bench_input, "Time the input pipeline alone", {"photos/ --aa rand-m9"}}},
      {"bench step",
       {bench_step, "Time the training step alone, on synthetic data", {"--model resnet50 -b 16"}}},
      {"bench inference",
       {bench_inference, "Time the model's predictions alone, likewise", {"--model resnet50 -b 32"}}},
      {"launch", {launch, "Start a program on many hosts: sculler launch [FLAGS] -- sculler train ..."}},
      {"models", {models, "List the models, or those whose names match a pattern", {"'vit_*'"}}},
      {"devices", {devices, "Show the devices and their plugin", {"--self-test"}}},
      {"completion", {completion, "Print a script for the shell: eval \"$(sculler completion bash)\""}},
  };
  return all;
}

std::string introduction_to(const std::string& name) {
  std::string text = commands()[name].summary + "\n\n";
  for (const std::string& example : commands()[name].examples)
    text += fmt::format("    sculler {} {}\n", name, example);
  return text;
}

std::string usage() {
  std::string text = "Usage: sculler COMMAND [FLAGS]\n\n";
  for (const auto& [name, command] : commands()) text += fmt::format("  {:<17}{}\n", name, command.summary);
  return text + "\nsculler COMMAND --help lists a command's flags.\n";
}

// Removes the command's words from the arguments, and returns its name.
std::string take_command(Words& arguments) {
  const bool is_bench = arguments[0] == "bench";
  if (is_bench && (arguments.size() == 1 || arguments[1].starts_with('-')))
    refuse("bench takes input, step or inference");
  std::string name = is_bench                      ? "bench " + arguments[1]
                     : arguments[0] == "inference" ? "predict"
                                                   : arguments[0];
  if (!commands().contains(name)) {
    const std::string hint = did_you_mean(name, commands().names());
    refuse("there is no command {}{}", name, hint.empty() ? "; see sculler --help" : hint);
  }
  arguments.erase(arguments.begin(), arguments.begin() + (is_bench ? 2 : 1));
  return name;
}

void print_result(const std::string& text) {
  fmt::print("{}", without_secrets(text));
  if (std::fflush(stdout) != 0) fail("the result could not be written to standard output");
}

int exit_for(const Error& own) {
  const Error error = Cluster::share_failure(own);
  logging::show_status("");
  logging::write(logging::Level::error, error.what());
  return error.kind() == Error::Kind::input ? 2 : error.kind() == Error::Kind::outcome ? 3 : 1;
}

}  // namespace

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace cli

void App::add_model(Name name, std::function<Model(const ModelOptions&)> create) {
  models_.emplace_back(name, std::move(create));
}

void App::add_task(Name name, std::function<Task(const Outputs&)> make) {
  tasks_.emplace_back(name, std::move(make));
}

void App::configure(std::function<void(Recipe&)> change) { changes_.push_back(std::move(change)); }

int App::run_command(const std::string& program, std::vector<std::string> arguments) const {
  const std::string& topic = arguments[arguments[0] == "bench" && arguments.size() > 1 ? 1 : 0];
  if (topic == "--help" || topic == "-h" || topic == "--version") {
    cli::print_result(topic == "--version" ? "sculler " SCULLER_VERSION "\n" : cli::usage());
    return 0;
  }
  for (const auto& [name, create] : models_) register_model(name, create);
  for (const auto& [name, make] : tasks_) register_task(name, make);
  const std::string name = cli::take_command(arguments);
  const auto configure = [this](Recipe& recipe) {
    for (const auto& change : changes_) change(recipe);
  };
  cli::Call call{{name, cli::introduction_to(name), arguments}, configure, program};
  call.flags.group("This program's own", cli::kOwn | cli::kMayChangeMidway);
  for (const OwnFlag& own : flags_)
    std::visit([&](auto* value) { call.flags.add(own.name, value, own.help); }, own.value);
  call.flags.group("Options");

  const cli::Result result = cli::commands()[name].run(call);
  if (Cluster::is_first())
    cli::print_result(call.flags.wants_json() && !result.json.is_null() ? cli::to_text(result.json)
                                                                        : result.text);
  return result.status;
}

int App::run(int argc, const char* const* argv) const {
  // A limit on file size then shows as an error from write, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // A notebook's kernel may be killed, and its run must not go on unseen.
  if (environment("SCULLER_PARENT") == std::to_string(getppid())) prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (argc < 2) {
    fmt::print(stderr, "{}", cli::usage());
    return 2;
  }
  try {
    return run_command(argv[0], {argv + 1, argv + argc});
  } catch (const cli::HelpShown&) {
    return 0;
  } catch (const Error& error) {
    return cli::exit_for(error);
  } catch (const std::bad_alloc&) {
    return cli::exit_for({Error::Kind::failure, "out of memory; lower --batch-size or --cache"});
  } catch (const std::exception& error) {
    return cli::exit_for({Error::Kind::failure, error.what()});
  }
}

}  // namespace sculler
