#include "run/folder.h"

#include <fmt/chrono.h>

#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "checkpoint/sharing.h"
#include "data/names.h"
#include "io/storage.h"
#include "run/files.h"

namespace sculler {
namespace {

namespace fs = std::filesystem;

// One spelling for each folder.
std::string settled(const std::string& location) {
  std::string folder = is_remote(location) ? location : fs::weakly_canonical(fs::absolute(location)).string();
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  return folder;
}

// Whether it is new.
bool make_folder(const std::string& folder) {
  if (is_remote(folder)) return Storage().is_vacant(folder);
  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  if (error) fail("cannot create {}: {}; choose another `output`", folder, error.message());
  return is_new;
}

std::string automatic_name(const std::string& identity) {
  return fmt::format("auto-{:08x}", static_cast<uint32_t>(Random(0).fold(identity).bits()));
}

bool names_file(const std::string& location) {
  const std::string extension = extension_of(location);
  std::error_code ignored;
  return fs::is_regular_file(location, ignored) || extension == "safetensors" || extension == "tar" ||
         extension == "pth" || extension == "pt" || extension == "bin";
}

std::string parent_of(const RunPlace& place) { return place.output.empty() ? "output/train" : place.output; }

std::string named_folder(const RunPlace& place) {
  return place.experiment.empty() ? place.model_dir
                                  : (fs::path(parent_of(place)) / place.experiment).string();
}

bool finds_itself(const RunPlace& place) {
  return place.resume == "auto" || (place.resume.empty() && !place.model_dir.empty());
}

// A run's folder goes on in itself, unless it is sent elsewhere, or back to an epoch whose checkpoints it
// would replace.
bool stays_in(const RunPlace& place, const std::string& folder) {
  const std::string named = named_folder(place);
  return named.empty() ? place.output.empty() && !place.start_epoch : settled(named) == settled(folder);
}

bool holds_folds(const std::string& folder) { return !result_in(folder_of_fold(folder, 0)).empty(); }

void expect_one_name(const RunPlace& place) {
  if (!place.model_dir.empty() && !(place.output.empty() && place.experiment.empty()))
    refuse("`model_dir` names the run's folder; leave out `output` and `experiment`");
}

// Runs that start in the same second each get a folder.
std::string make_dated_folder(const RunPlace& place, const std::string& name) {
  const std::string first = fs::path(parent_of(place)) /
                            fmt::format("{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), name);
  std::string folder = first;
  for (int twin = 2; !make_folder(folder); ++twin) folder = fmt::format("{}-{}", first, twin);
  return folder;
}

}  // namespace

std::string folder_of_fold(const std::string& folder, int fold) {
  return fs::path(folder) / fmt::format("fold-{}", fold);
}

std::string folder_for_folds(const Cluster& hosts, const RunPlace& place) {
  expect_one_name(place);
  if (place.start_epoch || place.no_resume_opt)
    refuse("`start_epoch` and `no_resume_opt` are for one run; leave them out, or choose a `fold`");
  const bool is_resumed = !place.resume.empty() && !finds_itself(place);
  std::string folder = is_resumed ? place.resume : named_folder(place);
  if (hosts.impl().rank() == 0) {
    if (is_resumed && (names_file(folder) || !holds_folds(folder)))
      refuse("{} holds no folds; `resume` the folder that has fold-0, or leave out `folds`", folder);
    if (is_resumed && !named_folder(place).empty() && !stays_in(place, folder))
      refuse("folds go on where they are; leave out `experiment` and `model_dir`");
    if (folder.empty())
      folder = finds_itself(place) ? (fs::path(parent_of(place)) / automatic_name(place.identity)).string()
                                   : make_dated_folder(place, "folds");
    if (const std::string result = result_in(folder); !result.empty())
      refuse("{} holds a run already ({}); choose another `experiment` or `model_dir`", folder, result);
    if (!is_resumed && !finds_itself(place) && holds_folds(folder))
      refuse("{0} holds folds already; choose another `experiment`, or go on by adding `resume` {0}", folder);
  }
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  return hosts.impl().broadcast("the folds' folder", folder);
}

void check(const RunOptions& options) {
  for (const auto& [option, value] : {std::pair{"`max_steps`", options.max_steps.value_or(1)},
                                      {"`checkpoint_hist`", options.checkpoint_hist.value_or(1)},
                                      {"`log_interval`", options.log_interval},
                                      {"`val_interval`", options.val_interval},
                                      {"`early_stop`", options.early_stop.value_or(1)}}) {
    if (value < 1) refuse("{} is {}; it must be at least 1", option, value);
  }
  if (options.recovery_interval < 0 || options.recovery_seconds < 0)
    refuse("`recovery_interval` and `recovery_seconds` cannot be negative");
}

std::string RunPlace::place_of_checkpoints() const {
  if (finds_itself(*this)) return named_folder(*this).empty() ? parent_of(*this) : named_folder(*this);
  const std::string folder(file_name_of(resume) == kLastFile ? folder_of(resume) : resume);
  std::error_code ignored;
  const bool is_own = !resume.empty() && !start_epoch && !names_file(folder) &&
                      !fs::exists(folder + "/last.pth.tar", ignored);
  return is_own && stays_in(*this, folder) ? folder : "";
}

RunFolder::RunFolder(RunPlace place, cluster::Hosts& hosts)
    : place_(std::move(place)),
      hosts_(hosts),
      path_(named_folder(place_)),
      is_automatic_(finds_itself(place_)) {
  expect_one_name(place_);
  if (is_automatic_ && path_.empty())
    path_ =
        hosts.broadcast("the run's folder", fs::path(parent_of(place_)) / automatic_name(place_.identity));
  if (const std::string where = path_.empty() ? parent_of(place_) : path_;
      !place_.is_read_only && is_remote(where) && !is_bucket(where))
    refuse("a run can be saved on a disk, or at gs:// or s3://; choose another `output`");

  if (is_automatic_) {
    go_on_in(path_);
    checkpoint_ = find_newest_checkpoint(path_, hosts_);
    is_own_ = checkpoint_.has_value();
    if (!is_own_ && !place_.is_read_only)
      logging::info("There is no checkpoint in {}, so the run starts afresh.", path_);
  } else if (!place_.resume.empty()) {
    find_named_checkpoint(place_.resume);
  }
  if (checkpoint_ && !checkpoint_->history)
    refuse("{} holds only weights; `resume` a run's folder, or use `initial_checkpoint`",
           checkpoint_->source);
}

// The lock comes first, since a process that still has it may be about to save.
void RunFolder::go_on_in(const std::string& folder) {
  path_ = folder;
  is_own_ = true;
  std::error_code ignored;
  if (!place_.is_read_only && hosts_.rank() == 0 && (is_remote(path_) || fs::is_directory(path_, ignored)))
    lock_ = std::make_unique<FolderLock>(path_);
  hosts_.gather("locking the run's folder", "");
}

void RunFolder::find_named_checkpoint(const std::string& resume) {
  if (hosts_.any("looking for a model", is_model_folder(resume))) {
    refuse("{} holds only weights; `resume` a run's folder, or use `initial_checkpoint`", resume);
  }
  const std::string timms_last = fs::path(resume) / "last.pth.tar";
  const bool is_file = hosts_.any("looking for a file", names_file(resume));
  if (!is_file && hosts_.any("looking for timm's run", Storage().has_file(timms_last))) {
    checkpoint_ = read_from_any_host(timms_last, hosts_);
    return;
  }

  const std::string folder = settled(is_file ? std::string(folder_of(settled(resume))) : resume);
  const bool is_latest = !is_file || file_name_of(resume) == kLastFile;
  if (is_latest && stays_in(place_, folder)) go_on_in(folder);
  checkpoint_ = is_file ? read_from_any_host(resume, hosts_) : find_newest_checkpoint(folder, hosts_);
  if (!checkpoint_ && holds_folds(folder))
    refuse("{} holds folds; repeat their whole command, with `folds` and this `resume`", resume);
  if (!checkpoint_)
    refuse("there is no checkpoint in {}; name a run's folder, or pass `resume` auto to start afresh then",
           resume);
}

void RunFolder::create(const ModelInfo& model) {
  if (hosts_.rank() == 0) {
    if (path_.empty()) {
      path_ = make_dated_folder(
          place_, fmt::format("{}-{}", model.architecture.empty() ? "custom" : model.architecture,
                              model.input.width));
    } else if (!is_remote(path_)) {
      make_folder(path_);
    }
    if (!lock_) lock_ = std::make_unique<FolderLock>(path_);
    if (const std::string result = is_own_ ? "" : result_in(path_); !result.empty()) {
      const bool can_go_on = std::ranges::any_of(Storage().names_in(path_), is_run_checkpoint);
      refuse("{} holds a run already ({}); choose another `experiment` or `model_dir`{}", path_, result,
             can_go_on ? ", or go on with `resume` " + path_ : "");
    }
  }
  path_ = hosts_.broadcast("the run's folder", path_);
}

}  // namespace sculler
