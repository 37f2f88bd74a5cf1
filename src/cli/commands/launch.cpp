#include "cluster/launch/launch.h"

#include <filesystem>

#include "base/errors.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/options/options.h"
#include "io/storage.h"

namespace sculler::cli {
namespace {

// What follows `train`, in a line of sculler's or of a program that is made with it.
std::optional<Words> training_arguments(const Words& program) {
  for (size_t i = 1; i < program.size(); ++i) {
    if (program[i] == "train" && (i == 1 || std::filesystem::path(program[i - 1]).filename() == "sculler"))
      return Words(program.begin() + static_cast<std::ptrdiff_t>(i) + 1, program.end());
  }
  return std::nullopt;
}

void expect_restarts_to_go_on(const cluster::LaunchOptions& options) {
  const std::optional<Words> arguments = training_arguments(options.program);
  if (options.restarts <= 0 || !arguments) return;
  TrainFlags line;
  Flags flags("train", "", *arguments);
  line.declare(flags);
  flags.skim();
  const std::string place = line.place.place_of_checkpoints();
  if (place.empty()) {
    refuse(
        "with --restarts, this line would do all its work again after each failure; give it --model-dir "
        "FOLDER "
        "or --resume auto, or --resume with only a run's folder");
  }
  if (options.recreate && !is_bucket(place)) {
    refuse(
        "with --recreate, the checkpoints in {} would be deleted with the TPU; save the run in a bucket, "
        "with "
        "--model-dir gs://BUCKET/PATH",
        place);
  }
}

}  // namespace

Result launch(Call& call) {
  Flags& flags = call.flags;
  cluster::LaunchOptions options{.program = flags.take_program()};
  std::string hosts;
  Repeated ssh_flags;
  Repeated gcloud_ssh_flags;
  Repeated docker_run_flags;
  Repeated env;
  bool dry_run = false;
  flags.group("Where");
  flags.add("--nproc", &options.nproc, "Processes on this machine, or on each of --hosts");
  flags.add("--hosts", &hosts, "Machines that ssh logs in to without a password, with commas between");
  flags.add("--ssh-flag", &ssh_flags, "One word for ssh, such as -p2222; it may be repeated",
            {.sets = "ssh_flags"});
  flags.add("--coordinator", &options.coordinator,
            "The first host as the others reach it, with or without :PORT [its name in --hosts]");
  flags.add("--tpu", &options.tpu, "A TPU VM or pod, which is reached through gcloud");
  flags.add("--zone", &options.zone, "Its zone");
  flags.add("--project", &options.project, "Its project [gcloud's]");
  flags.add("--gcloud-ssh-flag", &gcloud_ssh_flags,
            "One word for gcloud's ssh and scp, such as --internal-ip; it may be repeated",
            {.sets = "gcloud_ssh_flags"});
  flags.group("How");
  flags.add("--env", &env,
            "NAME passes this machine's variable on, and NAME=VALUE sets one; it may be repeated");
  flags.add("--docker", &options.docker,
            "Run the program in this image, which has it, with the working folder mounted");
  flags.add("--docker-run-flag", &docker_run_flags,
            "One word for docker run, such as --volume=/data:/data; it may be repeated");
  flags.add("--docker-sudo", &options.docker_sudo, "Run docker through sudo");
  flags.add("--detach", &options.detach, "Return once it has started, and leave its log on each host");
  flags.add("--dry-run", &dry_run, "Print the commands, and run none");
  flags.group("After a failure");
  flags.add("--restarts", &options.restarts,
            "Start it again this many times; a train line needs --model-dir or --resume auto");
  flags.add("--recreate", &options.recreate,
            "Replace a preempted TPU with a spot one like it, and delete that when the run ends");
  flags.add("--accelerator-type", &options.accelerator_type, "The new TPU's, such as v4-32");
  flags.add("--runtime-version", &options.runtime_version, "The new TPU's, such as tpu-ubuntu2204-base");
  flags.parse();
  for (const std::string_view host : pieces_of(hosts, ", ")) options.hosts.emplace_back(host);
  options.ssh_flags = ssh_flags.words;
  options.gcloud_ssh_flags = gcloud_ssh_flags.words;
  options.docker_run_flags = docker_run_flags.words;
  options.env = env.words;
  expect_restarts_to_go_on(options);

  if (!dry_run) return {{}, "", cluster::launch(options)};
  Result result{{{"commands", cluster::describe_launch(options)}}, ""};
  for (const Json& line : result.json["commands"]) result.text += line.get<std::string>() + "\n";
  return result;
}

}  // namespace sculler::cli
