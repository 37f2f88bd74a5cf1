#include "runtime/plugins.h"

#include <sys/file.h>

#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "cluster/process.h"
#include "io/archive.h"
#include "io/file.h"
#include "io/storage.h"
#include "runtime/compile_cache.h"
#include "runtime/cuda_driver.h"

namespace sculler {
namespace {

namespace fs = std::filesystem;

struct PluginWheel {
  Name file;
  std::vector<Name> lists;  // Of deps/, all of whose wheels it needs.
  Name own_line{};          // How its line begins, in a list that may have others.
};

const PluginWheel& plugin_for(Name name) {
  static const Dict<PluginWheel> all{
      {"tpu", {"libtpu/libtpu.so", {}, "libtpu=="}},
      {"cuda",
       {"jax_plugins/xla_cuda13/xla_cuda_plugin.so",
        {"cuda-compiler", "cuda-libraries"},
        "jax-cuda13-pjrt=="}},
      {"cuda12", {"jax_plugins/xla_cuda12/xla_cuda_plugin.so", {"cuda12-pinned"}}},
      {"cpu", {"xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", {}, "xla-cpu-pjrt=="}}};
  return all[name];
}

// The names of the plugins that can run a platform on this machine, the best first.
std::vector<std::string> plugins_that_suit(const std::string& platform) {
  if (platform == "tpu" || platform == "cpu") return {platform};
  if (platform != "cuda")
    refuse("there is no plugin for '{}'; the platforms are tpu, cuda and cpu", platform);
  if (ask_cuda_driver().objection_to(13).empty()) return {std::string("cuda"), "cuda12"};
  return {"cuda12"};
}

// The lines of deps/ that pin a plugin's wheels by their hashes.
std::string requirements_of(Name name) {
  static const Dict<std::string> lists{
#include <requirements.inc>
  };
  const PluginWheel& plugin = plugin_for(name);
  std::string lines;
  for (const Name list : plugin.lists) lines += lists[list];
  for (const std::string_view line : pieces_of(lists[name == "tpu" ? "tpu" : "wheels"], "\n")) {
    if (!plugin.own_line.empty() && line.starts_with(plugin.own_line)) lines += fmt::format("{}\n", line);
  }
  return lines;
}

// Other pins get another folder.
fs::path installed_folder(Name name) {
  return fmt::format("{}/plugins/{}-{}", cache_folder(), name,
                     CompileCache::key({requirements_of(name)}).substr(0, 8));
}

std::vector<std::string> plugin_folders(Name name) {
  std::vector<std::string> folders = wheel_folders();
  folders.insert(folders.begin(), installed_folder(name));
  return folders;
}

void unpack_wheel(const fs::path& wheel, const fs::path& folder) {
  const Archive archive = open_archive(Storage().open(wheel));
  for (const ArchiveMember& member : archive.members) {
    const bool is_program = member.name.find("/bin/") != std::string::npos;
    if (!is_program && member.name.find(".so") == std::string::npos && !member.name.ends_with(".bc"))
      continue;
    write_file(folder / member.name, {archive.read(member).bytes()});
    if (is_program) fs::permissions(folder / member.name, fs::perms::owner_exec, fs::perm_options::add);
  }
}

void fetch_and_unpack(const std::string& name, const fs::path& folder) {
  const fs::path work = folder.string() + ".new";
  fs::remove_all(work);
  write_text(work / "requirements.txt", requirements_of(name));
  logging::info("Fetching the {} plugin into {}.", name, folder.string());
  // Only the files are wanted, so the Python that they are for need not be this machine's.
  const cluster::Command download{cluster::python(),
                                  "-m",
                                  "pip",
                                  "download",
                                  "--quiet",
                                  "--no-deps",
                                  "--only-binary=:all:",
                                  "--python-version=3.11",
                                  "--require-hashes",
                                  "-r",
                                  work / "requirements.txt",
                                  "-d",
                                  work / "wheels"};
  if (cluster::run_program(download).status != 0) {
    fail("pip could not fetch the {} plugin; install python3-pip, and let it reach its index", name);
  }
  for (const fs::path& wheel : fs::directory_iterator(work / "wheels")) unpack_wheel(wheel, work);
  fs::remove_all(work / "wheels");
  fs::rename(work, folder);
}

}  // namespace

std::string default_plugin(const std::string& platform) {
  if (platform == "tpu" && !environment("TPU_LIBRARY_PATH").empty()) return environment("TPU_LIBRARY_PATH");
  const std::string given = environment("SCULLER_PLUGINS");
  const auto places_of = [&](Name name) {
    std::vector<std::string> places = given.empty() ? plugin_folders(name) : std::vector{given};
    for (std::string& place : places) place = fs::path(place) / plugin_for(name).file;
    return places;
  };
  std::vector<std::string> names = plugins_that_suit(platform);
  // One that the driver cannot run still compiles.
  if (platform == "cuda") names.emplace_back("cuda");
  std::error_code ignored;
  std::string incomplete;
  for (const std::string& name : names) {
    for (const std::string& place : places_of(name)) {
      if (!fs::exists(place, ignored)) continue;
      if (!is_worth_replacing(platform, place)) return place;
      if (incomplete.empty()) incomplete = place;
    }
  }
  return incomplete.empty() ? places_of(names[0]).front() : incomplete;
}

std::optional<int> cuda_release_of(const std::string& cuda_plugin) {
  if (cuda_plugin.ends_with(plugin_for("cuda").file)) return 13;
  if (cuda_plugin.ends_with(plugin_for("cuda12").file)) return 12;
  return std::nullopt;
}

bool is_worth_replacing(const std::string& platform, const std::string& plugin) {
  std::error_code ignored;
  if (!fs::exists(plugin, ignored)) return true;
  if (platform != "cuda") return false;
  return !fs::exists(nvidia_folder(plugin) + "/cudnn", ignored) ||
         (cuda_release_of(plugin) == 13 && plugins_that_suit(platform)[0] != "cuda");
}

std::string cuda_toolkit_folder(const std::string& cuda_plugin) {
  return nvidia_folder(cuda_plugin) + (cuda_release_of(cuda_plugin) == 12 ? "/cuda_nvcc" : "/cu13");
}

std::string nvidia_folder(const std::string& cuda_plugin) {
  return (fs::path(cuda_plugin).parent_path() / "../../nvidia").lexically_normal();
}

void install_missing_plugin(const std::string& platform) {
  const std::string plugin = default_plugin(platform);
  if (!is_worth_replacing(platform, plugin)) return;
  if (platform == "cuda") {
    const std::string objection = ask_cuda_driver().objection_to(12);
    if (!objection.empty()) fail("no plugin can run here: {}", objection);
  }
  if (!environment("SCULLER_PLUGINS").empty() || plugin == environment("TPU_LIBRARY_PATH")) {
    refuse("{} is not whole{}, and a variable names it; unset SCULLER_PLUGINS and TPU_LIBRARY_PATH", plugin,
           platform == "cuda" ? " or does not suit the driver" : "");
  }

  const std::string name = plugins_that_suit(platform)[0];
  const fs::path folder = installed_folder(name);
  fs::create_directories(folder.parent_path());
  // Of several processes on this machine, one fetches it.
  const std::unique_ptr<FILE, int (*)(FILE*)> lock(std::fopen((folder.string() + ".lock").c_str(), "we"),
                                                   std::fclose);
  if (lock) flock(fileno(lock.get()), LOCK_EX);
  if (!fs::exists(folder)) fetch_and_unpack(name, folder);
}

}  // namespace sculler
