// The kernels, as handlers of XLA's foreign function interface.

#include <xla/ffi/api/ffi.h>

#include <map>
#include "cpu/cpu.h"

#include "base/profile.h"
#include "cpu/kernel.h"
#include "cpu/onednn.h"
#include "cpu/threads.h"

namespace sculler::cpu {
namespace {

namespace ffi = xla::ffi;

using Settings = ffi::Span<const int64_t>;

Array view_of(const ffi::AnyBuffer& buffer) {
  static const std::map<ffi::DataType, DType> types{{ffi::BF16, DType::bf16},
                                                    {ffi::F32, DType::f32},
                                                    {ffi::F64, DType::f64},
                                                    {ffi::S32, DType::i32},
                                                    {ffi::S64, DType::i64}};
  return {types.at(buffer.element_type()), Dims(buffer.dimensions().begin(), buffer.dimensions().end()),
          buffer.untyped_data(), nullptr};
}

Call call_of(ffi::RemainingArgs inputs, ffi::RemainingRets outputs, Settings settings) {
  Call call{.in = {}, .out = {}, .settings = {settings.begin(), settings.size()}};
  for (size_t i = 0; i < inputs.size(); ++i) call.in.push_back(view_of(*inputs.get<ffi::AnyBuffer>(i)));
  for (size_t i = 0; i < outputs.size(); ++i) call.out.push_back(view_of(**outputs.get<ffi::AnyBuffer>(i)));
  return call;
}

bool is_for_lack_of_memory(const std::exception& error) {
  const auto* from_onednn = dynamic_cast<const dnnl::error*>(&error);
  return from_onednn != nullptr ? from_onednn->status == dnnl_out_of_memory
                                : dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

ffi::Error run_kernel(ffi::RemainingArgs inputs, ffi::RemainingRets outputs, std::string_view target,
                      Settings settings) {
  try {
    const CoreShare share;
    const profile::Span span(target);
    compute_family().kernels[target](call_of(inputs, outputs, settings));
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    if (is_for_lack_of_memory(error))
      return {ffi::ErrorCode::kResourceExhausted, "out of memory in " + std::string(target)};
    return ffi::Error::Internal(std::string(target) + ": " + error.what() + "; try the portable `kernels`");
  }
}

// XLA starts independent calls in any order, which differs between devices. So a collective must wait on a
// thread of its own: on one of XLA's it could keep the call that a peer is waiting for from ever starting.
ffi::Future start_collective(ffi::RemainingArgs inputs, ffi::RemainingRets outputs, std::string_view target,
                             Settings settings) {
  ffi::Promise promise;
  ffi::Future future(promise);
  run_on_spare_thread(
      [promise, kernel = collective_kernels()[target], call = call_of(inputs, outputs, settings)]() mutable {
        try {
          kernel(call);
        } catch (const std::exception& error) {
          return promise.SetError(ffi::Error::Internal(error.what()));
        }
        promise.SetAvailable();
      });
  return future;
}

auto binding() {
  return ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attr<std::string_view>("target").Attr<Settings>(
      "settings");
}

XLA_FFI_DEFINE_HANDLER(kKernelHandler, run_kernel, binding());
XLA_FFI_DEFINE_HANDLER(kCollectiveHandler, start_collective, binding());

}  // namespace

Dict<void*> handlers() {
  Dict<void*> all;
  for (const auto& [target, kernel] : compute_family().kernels)
    all.set(target, reinterpret_cast<void*>(kKernelHandler));
  for (const auto& [target, kernel] : collective_kernels())
    all.set(target, reinterpret_cast<void*>(kCollectiveHandler));
  return all;
}

}  // namespace sculler::cpu
