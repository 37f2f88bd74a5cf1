// A stand-in for the CUDA plugin. It computes with the CPU's, and says on standard error what it is asked.
//
// - STUB_CUDA_BROKEN: how many GPUs fail to start, which it passes over as XLA does;
// - STUB_CUDA_MISCOMPILES: "MARK;OLD;NEW" puts NEW for OLD in each line of a program that has MARK.

#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <sstream>
#include <string>

void* kernel_handler();

namespace {

const PJRT_Api* cpu = nullptr;

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void say(const std::string& line) { std::fprintf(stderr, "stub: %s\n", line.c_str()); }

// By the FFI extension, whose header no wheel carries.
void register_kernel_handler() {
  struct Arguments {
    size_t struct_size = sizeof(Arguments);
    const char* target = "__gpu$xla.gpu.ptx";
    size_t target_size = std::strlen(target);
    void* handler = kernel_handler();
    const char* platform = "Host";
    size_t platform_size = std::strlen(platform);
    uint32_t traits = 0;
  } arguments;
  struct Extension {
    PJRT_Extension_Base base;
    std::array<void*, 2> others;
    PJRT_Error* (*register_handler)(Arguments*);
  };
  PJRT_Extension_Base* found = cpu->extension_start;
  while (found->type != PJRT_Extension_Type_FFI) found = found->next;
  reinterpret_cast<Extension*>(found)->register_handler(&arguments);
}

PJRT_Error* client_create(PJRT_Client_Create_Args* args) {
  PJRT_NamedValue count{
      .struct_size = sizeof(count), .name = "cpu_device_count", .name_size = 16, .value_size = 1};
  count.type = PJRT_NamedValue_kInt64;
  count.int64_value = -std::strtol(setting("STUB_CUDA_BROKEN").c_str(), nullptr, 10);
  for (const PJRT_NamedValue& option : std::span(args->create_options, args->num_options)) {
    std::string line(option.name, option.name_size);
    if (option.type == PJRT_NamedValue_kFloat) line += " " + std::to_string(option.float_value);
    if (option.type == PJRT_NamedValue_kInt64List) {
      count.int64_value += static_cast<int64_t>(option.value_size);
      for (const int64_t ordinal : std::span(option.int64_array_value, option.value_size))
        line += " " + std::to_string(ordinal);
    }
    say(line);
  }
  PJRT_Client_Create_Args inner{.struct_size = sizeof(inner), .create_options = &count, .num_options = 1};
  PJRT_Error* error = cpu->PJRT_Client_Create(&inner);
  args->client = inner.client;
  return error;
}

std::string miscompiled(const std::string& code) {
  std::string mark;
  std::string before;
  std::string after;
  std::istringstream rule(setting("STUB_CUDA_MISCOMPILES"));
  if (!std::getline(std::getline(std::getline(rule, mark, ';'), before, ';'), after)) return code;
  std::string changed;
  std::istringstream lines(code);
  for (std::string line; std::getline(lines, line); changed += line + "\n") {
    const size_t at = line.find(before);
    if (at != std::string::npos && line.find(mark) != std::string::npos)
      line.replace(at, before.size(), after);
  }
  return changed;
}

PJRT_Error* client_compile(PJRT_Client_Compile_Args* args) {
  // Only the build options pass, since the flags are a GPU's.
  std::string options;
  for (protozero::pbf_reader asked(args->compile_options, args->compile_options_size); asked.next(3);)
    protozero::pbf_writer(options).add_message(3, asked.get_view());
  for (protozero::pbf_reader asked(args->compile_options, args->compile_options_size); asked.next(7);) {
    protozero::pbf_reader flag = asked.get_message();
    if (!flag.next(1) || flag.get_string() != "xla_gpu_per_fusion_autotune_cache_dir" || !flag.next(2))
      continue;
    if (protozero::pbf_reader value = flag.get_message(); value.next(1)) say("tuning " + value.get_string());
  }
  say("program compiled");

  std::string code = miscompiled({args->program->code, args->program->code_size});
  PJRT_Program program = *args->program;
  program.struct_size = sizeof(program);
  program.code = code.data();
  program.code_size = code.size();
  PJRT_Client_Compile_Args inner{.struct_size = sizeof(inner),
                                 .client = args->client,
                                 .program = &program,
                                 .compile_options = options.data(),
                                 .compile_options_size = options.size()};
  PJRT_Error* error = cpu->PJRT_Client_Compile(&inner);
  args->executable = inner.executable;
  return error;
}

PJRT_Error* deserialize(PJRT_Executable_DeserializeAndLoad_Args* args) {
  say("program loaded");
  return cpu->PJRT_Executable_DeserializeAndLoad(args);
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api stub = [] {
    cpu = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(dlopen(CPU_PLUGIN, RTLD_NOW), "GetPjrtApi"))();
    register_kernel_handler();
    PJRT_Api api = *cpu;
    api.extension_start = nullptr;
    api.PJRT_Client_Create = client_create;
    api.PJRT_Client_Compile = client_compile;
    api.PJRT_Executable_DeserializeAndLoad = deserialize;
    return api;
  }();
  return &stub;
}
