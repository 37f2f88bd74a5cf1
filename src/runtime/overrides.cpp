#include "runtime/overrides.h"

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "runtime/comparison.h"
#include "runtime/compile_cache.h"
#include "runtime/executable.h"

namespace sculler {
namespace {

Dict<cuda::Override> kept_overrides(const Devices::Impl& devices) {
  Dict<cuda::Override> kept;
  for (const auto& [name, one] : devices.overrides) {
    if (!devices.dropped.contains(name)) kept.set(name, one);
  }
  return kept;
}

// Whether `work` succeeds on every host. If not, they all drop the override.
bool survives(const Devices& devices, Name name, const std::function<void()>& work) {
  bool has_failed = false;
  try {
    work();
  } catch (const Error& error) {
    drop_override(devices, name, error);
    has_failed = true;
  }
  if (!devices.impl()->hosts.any("comparing an override", has_failed)) return true;
  devices.impl()->dropped.emplace(name);
  return false;
}

// The comparison's own program is part of the key, so a changed override is compared again.
void drop_unless_sound(const Devices& devices, const std::string& name, DType dtype) {
  Devices::Impl& impl = *devices.impl();
  const cuda::Override& one = impl.overrides[name];
  const lower::Options options{.devices = impl.replicas(), .overrides = one.lowerings};
  std::string key;
  const auto find_key = [&] {
    key = program_key(impl, lower_specimens(one.specimens, dtype, options).text, "agrees");
  };
  if (!survives(devices, name, find_key)) return;
  const CompileCache cache(cache_folder() + "/programs");
  if (!impl.hosts.any("looking for a comparison", !impl.options.compile_cache || !cache.find(key))) return;
  if (survives(devices, name, [&] { compare_override(devices, name, dtype); }) && impl.options.compile_cache)
    cache.store(key, std::as_bytes(std::span(name)));
}

}  // namespace

std::vector<std::string> override_names(const Devices& devices) { return devices.impl()->overrides.names(); }

double compare_override(const Devices& devices, Name name, DType compute) {
  const cuda::Override& one = devices.impl()->overrides[name];
  const Arrays inputs = inputs_for(one.specimens);
  const auto results = [&](const lower::Lowerings& lowerings) {
    const lower::Options options{.devices = devices.replicas(), .overrides = lowerings};
    Executable program(devices.impl(), lower_specimens(one.specimens, compute, options));
    return to_host(program.run(devices.replicate(inputs)));
  };
  const Arrays found = results(one.lowerings);
  return expect_close(found, results({}), fmt::format("in {}, ", to_string(compute)), "the portable form's");
}

void drop_override(const Devices& devices, Name name, const Error& reason) {
  logging::warn("the GPU's {} is not used, and a slower form takes its place: {}", name, reason.what());
  devices.impl()->dropped.emplace(name);
}

lower::Module lower_with_overrides(const Devices& devices, std::set<cuda::Use>& uses,
                                   const std::function<lower::Module(const lower::Lowerings&)>& lower_with) {
  Devices::Impl& impl = *devices.impl();
  // Another override may take the nodes of one that is dropped.
  while (true) {
    uses.clear();
    std::optional<lower::Module> module;
    std::exception_ptr failure;
    try {
      module = lower_with(cuda::joined(kept_overrides(impl), &uses));
    } catch (const Error&) {
      failure = std::current_exception();  // It stands unless an override is to blame.
    }
    const size_t before = impl.dropped.size();
    for (const cuda::Use& use : uses) {
      if (!impl.dropped.contains(use.first) && impl.compared.insert(use).second)
        drop_unless_sound(devices, use.first, use.second);
    }
    if (impl.dropped.size() > before) continue;
    if (!module) std::rethrow_exception(failure);
    return std::move(*module);
  }
}

}  // namespace sculler
