#include "runtime/pjrt.h"

#include <dlfcn.h>
#include <link.h>
#include <re2/re2.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "base/errors.h"

namespace sculler::pjrt {
namespace {

// The FFI extension, whose header no wheel carries. These arguments have no extension_start.
struct RegisterHandlerArgs {
  size_t struct_size;
  const char* target_name;
  size_t target_name_size;
  void* handler;
  const char* platform_name;
  size_t platform_name_size;
  uint32_t traits;
};

struct FfiExtension {
  PJRT_Extension_Base base;
  void* type_register;
  void* user_data_add;
  PJRT_Error* (*register_handler)(RegisterHandlerArgs*);
};

}  // namespace

Plugin::Plugin(std::string path)
    : path_(std::move(path)), library_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr) fail("{}", dlerror());
  const auto get_api = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library_, "GetPjrtApi"));
  if (get_api == nullptr) fail("{} is not a PJRT plugin: it has no GetPjrtApi", path_);

  api_ = get_api();
  const PJRT_Api_Version& version = api_->pjrt_api_version;
  const size_t needed = offsetof(PJRT_Api, PJRT_Executable_GetCompiledMemoryStats) + sizeof(void*);
  if (version.major_version != PJRT_API_MAJOR || api_->struct_size < needed) {
    fail("{} speaks PJRT {}.{}, and sculler speaks {}.{}", path_, version.major_version,
         version.minor_version, PJRT_API_MAJOR, PJRT_API_MINOR);
  }
  call(api_->PJRT_Plugin_Initialize, {});
}

const Plugin& Plugin::load(const std::string& path) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<std::string, Plugin>;  // Never destroyed: its threads outlive main.
  const std::lock_guard lock(mutex);
  if (!loaded.contains(path)) loaded.emplace(path, Plugin(path));
  return loaded.at(path);
}

std::string Plugin::consume(PJRT_Error* error) const {
  if (error == nullptr) return "";
  Padded message(PJRT_Error_Message_Args{.error = error});
  api_->PJRT_Error_Message(&message.value);
  std::string text(message.value.message, message.value.message_size);
  Padded destroy(PJRT_Error_Destroy_Args{.error = error});
  api_->PJRT_Error_Destroy(&destroy.value);
  return text;
}

void Plugin::check(PJRT_Error* error) const {
  if (error == nullptr) return;
  Padded code(PJRT_Error_GetCode_Args{.error = error});
  consume(api_->PJRT_Error_GetCode(&code.value));
  const std::string text = consume(error);
  // What fails inside a running program may come as an internal error.
  if (code.value.code != PJRT_Error_Code_RESOURCE_EXHAUSTED &&
      !RE2::PartialMatch(text, "(?i)out of memory")) {
    fail("{}", text);
  }
  // The lines after the first list every large buffer. It is a refusal, so that no launcher repeats it.
  refuse("{} ({}); lower -b (`batch_size`), and keep the size of an update with `grad_accum_steps`",
         kOutOfMemory, text.substr(0, text.find('\n')));
}

void Plugin::await(PJRT_Event* event) const {
  const auto owned = own<&PJRT_Event_Destroy_Args::event>(event, api_->PJRT_Event_Destroy);
  call(api_->PJRT_Event_Await, {.event = event});
}

void Plugin::on_ready(PJRT_Event* event, std::function<void()> then) const {
  struct Waiter {
    const Plugin* plugin;
    std::function<void()> then;
  };
  const auto callback = [](PJRT_Error* error, void* argument) {
    const std::unique_ptr<Waiter> waiter(static_cast<Waiter*>(argument));
    waiter->plugin->consume(error);  // It comes again from whatever uses the buffer.
    waiter->then();
  };
  const auto owned = own<&PJRT_Event_Destroy_Args::event>(event, api_->PJRT_Event_Destroy);
  call(api_->PJRT_Event_OnReady,
       {.event = event, .callback = callback, .user_arg = new Waiter{this, std::move(then)}});
}

// The loader has written the function's address wherever a relocation names it.
void Plugin::redirect(Name function, void* replacement) const {
  link_map* loaded = nullptr;
  dlinfo(library_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  std::map<Elf64_Sxword, uintptr_t> tables;
  for (const Elf64_Dyn* entry = loaded->l_ld; entry->d_tag != DT_NULL; ++entry)
    tables[entry->d_tag] = entry->d_un.d_ptr;
  const auto* symbols = std::bit_cast<const Elf64_Sym*>(tables[DT_SYMTAB]);
  const auto* names = std::bit_cast<const char*>(tables[DT_STRTAB]);
  for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}}) {
    for (const Elf64_Rela& use :
         std::span(std::bit_cast<const Elf64_Rela*>(tables[table]), tables[size] / sizeof(Elf64_Rela))) {
      if (names + symbols[ELF64_R_SYM(use.r_info)].st_name != function) continue;
      const uintptr_t slot = loaded->l_addr + use.r_offset;
      if (mprotect(std::bit_cast<void*>(slot - slot % getpagesize()), 1, PROT_READ | PROT_WRITE) != 0)
        fail("cannot give {} another {}: {}", path_, function, std::strerror(errno));
      *std::bit_cast<void**>(slot) = replacement;
    }
  }
}

PJRT_Extension_Base* Plugin::extension(PJRT_Extension_Type type) const {
  PJRT_Extension_Base* found = api_->extension_start;
  while (found != nullptr && found->type != type) found = found->next;
  return found;
}

void Plugin::register_handler(const std::string& target, void* handler) const {
  const auto* ffi = reinterpret_cast<FfiExtension*>(extension(PJRT_Extension_Type_FFI));
  if (ffi == nullptr) fail("{} cannot call sculler's kernels; pass `kernels` portable", path_);
  call(ffi->register_handler, {.target_name = target.data(),
                               .target_name_size = target.size(),
                               .handler = handler,
                               .platform_name = "Host",
                               .platform_name_size = 4});
}

std::vector<PJRT_NamedValue> named_values(const Options& options) {
  std::vector<PJRT_NamedValue> values;
  for (const auto& [name, option] : options) {
    PJRT_NamedValue value{.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                          .name = name.data(),
                          .name_size = name.size(),
                          .value_size = 1};
    if (const auto* text = std::get_if<std::string>(&option)) {
      value.type = PJRT_NamedValue_kString;
      value.string_value = text->data();
      value.value_size = text->size();
    } else if (const auto* list = std::get_if<Dims>(&option)) {
      value.type = PJRT_NamedValue_kInt64List;
      value.int64_array_value = list->data();
      value.value_size = list->size();
    } else if (const auto* flag = std::get_if<bool>(&option)) {
      value.type = PJRT_NamedValue_kBool;
      value.bool_value = *flag;
    } else if (const auto* real = std::get_if<float>(&option)) {
      value.type = PJRT_NamedValue_kFloat;
      value.float_value = *real;
    } else {
      value.type = PJRT_NamedValue_kInt64;
      value.int64_value = std::get<int64_t>(option);
    }
    values.push_back(value);
  }
  return values;
}

PJRT_Buffer_Type buffer_type(DType dtype) {
  // In the order of DType.
  constexpr std::array kTypes{PJRT_Buffer_Type_PRED, PJRT_Buffer_Type_U8,  PJRT_Buffer_Type_S32,
                              PJRT_Buffer_Type_U32,  PJRT_Buffer_Type_S64, PJRT_Buffer_Type_F16,
                              PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_F32, PJRT_Buffer_Type_F64};
  return kTypes.at(static_cast<size_t>(dtype));
}

Padded<PJRT_Program> mlir_program(const std::string& code) {
  return Padded(PJRT_Program{
      .code = const_cast<char*>(code.data()), .code_size = code.size(), .format = "mlir", .format_size = 4});
}

}  // namespace sculler::pjrt
