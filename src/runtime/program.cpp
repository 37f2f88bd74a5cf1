#include "sculler/runtime/program.h"

#include "base/errors.h"
#include "base/system.h"
#include "cpu/cpu.h"
#include "runtime/executable.h"
#include "runtime/overrides.h"
#include "runtime/queries.h"

namespace sculler {
namespace {

thread_local double compile_seconds = 0;

lower::Signature signature_of(const Buffers& inputs) {
  lower::Signature signature;
  for (const auto& entry : inputs) {
    signature.set(entry.first, at_place(entry.first, [&] { return entry.second.impl().port; }));
  }
  return signature;
}

bool has_signature(const Buffers& inputs, const lower::Signature& signature) {
  return std::ranges::equal(inputs, signature, [](const auto& input, const auto& known) {
    return input.first == known.first &&
           at_place(input.first, [&] { return input.second.impl().port == known.second; });
  });
}

std::string describe_change(const lower::Signature& before, const lower::Signature& now) {
  for (const auto& [name, port] : now) {
    if (!before.contains(name)) return fmt::format("the input {} is new", name);
    if (before[name].placement != port.placement || before[name].shard_axis != port.shard_axis)
      return fmt::format("the input {} is placed differently", name);
    if (before[name] != port) {
      return fmt::format("the input {} was {} and is now {}", name, to_string(before[name].shape),
                         to_string(port.shape));
    }
  }
  return "the inputs are fewer or in another order";
}

}  // namespace

struct Program::Impl {
  Devices devices;
  TensorFn function;
  JitOptions options;
  std::vector<std::pair<lower::Signature, Executable>> compiled{};

  lower::Module lower(const lower::Signature& signature, std::set<cuda::Use>& uses) const {
    const Devices::Impl& owner = *devices.impl();
    lower::Options lowering{.devices = static_cast<int>(owner.ids.size()),
                            .processes = owner.hidden_processes(),
                            .donate = options.donate};
    if (devices.platform() == "cpu" && !owner.options.portable) {
      lowering.overrides = cpu::overrides();
      lowering.fusions = cpu::fusions;
    }
    if (lowering.processes > 1) lowering.overrides.merge(cpu::collective_overrides(lowering.devices));
    if (devices.platform() != "cuda") return lower::lower(function, signature, lowering);
    return lower_with_overrides(devices, uses, [&](const lower::Lowerings& overrides) {
      lowering.overrides = overrides;
      return lower::lower(function, signature, lowering);
    });
  }

  // cuDNN may refuse other shapes than those that it was tried on.
  Executable compile(const lower::Signature& signature) const {
    std::set<cuda::Use> uses;
    lower::Module module = lower(signature, uses);
    try {
      return {devices.impl(), std::move(module)};
    } catch (const Error& error) {
      const bool calls_cudnn = std::ranges::count(uses, cuda::kCudnnAttention, &cuda::Use::first) > 0;
      if (!calls_cudnn || error.kind() != Error::Kind::failure) throw;
      drop_override(devices, cuda::kCudnnAttention, error);
      return {devices.impl(), lower(signature, uses)};
    }
  }

  Executable& executable_for(const Buffers& inputs) {
    for (auto& [known, executable] : compiled) {
      if (has_signature(inputs, known)) return executable;
    }
    const lower::Signature signature = signature_of(inputs);
    if (!compiled.empty() && std::ssize(compiled) >= options.max_compiles) {
      refuse("jit: {}, which needs more than {} compiles; pad inputs to one shape, or raise max_compiles",
             describe_change(compiled.back().first, signature), options.max_compiles);
    }
    const double began = wall_seconds();
    compiled.emplace_back(signature, compile(signature));
    compile_seconds += wall_seconds() - began;
    return compiled.back().second;
  }
};

Estimate memory_of(const Program& program) {
  return program.impl_->compiled.empty() ? Estimate() : program.impl_->compiled.back().second.memory();
}

void compile_for(const Program& program, const Buffers& inputs) { program.impl_->executable_for(inputs); }

double seconds_compiling() { return compile_seconds; }

Program jit(Devices devices, TensorFn function, JitOptions options) {
  Program program;
  program.impl_ = std::make_shared<Program::Impl>(
      Program::Impl{std::move(devices), std::move(function), std::move(options)});
  return program;
}

Buffers Program::operator()(const Buffers& inputs) const { return impl_->executable_for(inputs).run(inputs); }

std::string Program::stablehlo(const Buffers& inputs) const {
  std::set<cuda::Use> uses;
  return impl_->lower(signature_of(inputs), uses).text;
}

int Program::compiles() const { return static_cast<int>(impl_->compiled.size()); }

}  // namespace sculler
