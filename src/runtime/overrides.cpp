#include "runtime/overrides.h"

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "runtime/comparison.h"
#include "runtime/compile_cache.h"
#include "runtime/executable.h"

namespace sculler {
namespace {

lower::Module lower_specimens(const Devices::Impl& devices, const cuda::Override& one, const Arrays& inputs,
                              DType compute, const lower::Lowerings& lowerings) {
  lower::Signature signature;
  for (const auto& [name, array] : inputs) signature.set(name, {array.shape()});
  return lower::lower(values_and_gradients(one.specimens, compute), signature,
                      {.devices = devices.replicas(), .overrides = lowerings});
}

// The comparison's own program is part of the key, so a changed override is compared again.
bool is_sound(const Devices& devices, const std::string& name) {
  Devices::Impl& impl = *devices.impl();
  const cuda::Override& one = impl.overrides[name];
  const CompileCache cache(cache_folder() + "/programs");
  const std::string key = program_key(
      impl, lower_specimens(impl, one, inputs_for(one.specimens), DType::bf16, one.lowerings).text, "agrees");
  if (!impl.hosts.any("looking for a comparison", !impl.options.compile_cache || !cache.find(key)))
    return true;

  std::string failure;
  try {
    compare_override(devices, name, DType::bf16);
  } catch (const Error& error) {
    failure = error.what();
  }
  if (!failure.empty()) logging::warn("the GPU's faster {} is not used: {}", name, failure);
  if (impl.hosts.any("comparing an override", !failure.empty())) return false;
  if (impl.options.compile_cache) cache.store(key, std::as_bytes(std::span(name)));
  return true;
}

}  // namespace

std::vector<std::string> override_names(const Devices& devices) { return devices.impl()->overrides.names(); }

double compare_override(const Devices& devices, Name name, DType compute) {
  const cuda::Override& one = devices.impl()->overrides[name];
  const Arrays inputs = inputs_for(one.specimens);
  const auto results = [&](const lower::Lowerings& lowerings) {
    Executable program(devices.impl(), lower_specimens(*devices.impl(), one, inputs, compute, lowerings));
    return to_host(program.run(devices.replicate(inputs)));
  };
  const Arrays found = results(one.lowerings);
  return expect_close(found, results({}), "the portable form's");
}

lower::Module lower_with_overrides(const Devices& devices,
                                   const std::function<lower::Module(const lower::Lowerings&)>& lower_with) {
  Devices::Impl& impl = *devices.impl();
  // Another override may take the nodes of one that is dropped.
  while (true) {
    std::set<std::string> used;
    lower::Module module = lower_with(cuda::joined(impl.overrides, &used));
    const size_t before = impl.overrides.size();
    for (const std::string& name : used) {
      if (impl.compared.insert(name).second && !is_sound(devices, name))
        impl.overrides = impl.overrides.without(name);
    }
    if (impl.overrides.size() == before) return module;
  }
}

}  // namespace sculler
