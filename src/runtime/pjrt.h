#pragma once

#include <pjrt_c_api.h>

#include <array>
#include <functional>
#include <memory>
#include <variant>

#include "sculler/base/shape.h"

/// PJRT's C interface, with errors as exceptions and handles that free themselves.
namespace sculler::pjrt {

/// A struct of PJRT's with zeros after it. A plugin rejects a struct smaller than the one it was built with
/// and accepts a larger one, and zero is harmless in every field added so far: so this suits newer plugins
/// too.
template <class Struct>
struct Padded {
  explicit Padded(const Struct& fields) : value(fields) { value.struct_size = sizeof(Padded); }

  Struct value;
  std::array<std::byte, 128> tail{};
};

template <class T>
using Owned = std::unique_ptr<T, std::function<void(T*)>>;

/// How the text of an Error begins when a plugin finds no room.
inline constexpr Name kOutOfMemory = "the devices ran out of memory";

/// A plugin that has been loaded and initialised. It is never unloaded.
class Plugin {
 public:
  /// Loads a file once, however often it is asked for.
  static const Plugin& load(const std::string& path);

  const std::string& path() const { return path_; }
  const PJRT_Api* operator->() const { return api_; }

  /// Calls one of the plugin's functions, and returns the arguments as it left them.
  template <class Args>
  Args call(PJRT_Error* (*function)(Args*), const std::type_identity_t<Args>& args) const {
    Padded padded(args);
    check(function(&padded.value));
    return padded.value;
  }

  /// Takes a handle, which `destroy` frees when given it as `Field`. The deleter needs no allocation.
  template <auto Field, class T, class Args>
  Owned<T> own(T* handle, PJRT_Error* (*destroy)(Args*)) const {
    return Owned<T>(handle, [this, destroy](T* doomed) {
      Padded padded(Args{});
      padded.value.*Field = doomed;
      consume(destroy(&padded.value));
    });
  }

  /// Throws the text of an error, if there is one.
  void check(PJRT_Error* error) const;

  /// Frees an error, and returns its text. Null gives "".
  std::string consume(PJRT_Error* error) const;

  /// Waits for an event, throws its error, and frees it.
  void await(PJRT_Event* event) const;

  /// Calls `then` on one of the plugin's threads once an event has happened or failed, and frees the event.
  void on_ready(PJRT_Event* event, std::function<void()> then) const;

  /// Makes a handler of XLA's foreign function interface callable from programs on the CPU.
  void register_handler(const std::string& target, void* handler) const;

  /// Makes the plugin, and nothing else, call `replacement` where it called a function of another library.
  void redirect(Name function, void* replacement) const;

  /// Null if the plugin does not have it.
  PJRT_Extension_Base* extension(PJRT_Extension_Type type) const;

 private:
  explicit Plugin(std::string path);

  std::string path_;
  void* library_;
  const PJRT_Api* api_ = nullptr;
};

using Option = std::variant<std::string, bool, int64_t, float, Dims>;
using Options = Dict<Option>;

/// `options` as PJRT takes them. They must outlive the result.
std::vector<PJRT_NamedValue> named_values(const Options& options);

PJRT_Buffer_Type buffer_type(DType dtype);

/// A program in MLIR's text. `code` must outlive the result.
Padded<PJRT_Program> mlir_program(const std::string& code);

}  // namespace sculler::pjrt
