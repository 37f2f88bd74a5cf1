#include "sculler/runtime/devices.h"

#include "base/errors.h"
#include "base/system.h"
#include "cpu/cpu.h"
#include "runtime/client.h"

#include "io/bytes.h"
#include "io/safetensors.h"
#include "runtime/cuda_libraries.h"
#include "runtime/gpu_sharing.h"
#include "runtime/hardware.h"
#include "runtime/plugins.h"
#include "runtime/queries.h"
#include "runtime/tracer.h"

namespace sculler {
namespace {

constexpr int kMostVirtualDevices = 256;

std::string remedy(const DeviceOptions& options, const CudaDriver& driver) {
  const bool is_missing =
      is_worth_replacing(options.platform, options.plugin) && driver.objection_to(12).empty();
  const std::string repair =
      is_missing ? fmt::format("`sculler devices --install {}` fetches what it needs", options.platform)
                 : "Check the driver, and that no other process holds the devices";
  return options.platform == "cpu" ? repair : repair + "; or pass `platform` cpu to run without them";
}

// The part of an array along an axis that one of several equal ones is.
Array part_along(const Array& array, int axis, int64_t part, int64_t parts) {
  Dims dims = array.dims();
  dims[axis] /= parts;
  if (axis == 0) return array.rows(part * dims[0], dims[0]);
  Array copy(array.dtype(), dims);
  const int64_t run = element_count({dims.begin() + axis, dims.end()}) * size_of(array.dtype());
  for (int64_t at = 0; at < std::ssize(copy.bytes()); at += run) {
    std::ranges::copy(array.bytes().subspan(at * parts + part * run, run), &copy.bytes()[at]);
  }
  return copy;
}

// `array` is the whole value or, if it is split, this host's rows.
Buffer upload(const std::shared_ptr<Devices::Impl>& owner, const Array& array, const lower::Port& port) {
  const pjrt::Plugin& plugin = owner->plugin;
  const auto buffer = std::make_shared<Buffer::Impl>(Buffer::Impl{owner, port});
  const int64_t known = std::ssize(owner->ids);
  for (size_t place = 0; place < owner->devices.size(); ++place) {
    const Array part =
        port.shard_axis ? part_along(array, *port.shard_axis, owner->places[place] % known, known)
        : port.placement == Placement::split ? part_along(array, 0, place, owner->devices.size())
                                             : array;
    const auto started =
        plugin.call(plugin->PJRT_Client_BufferFromHostBuffer,
                    {.client = owner->client.get(),
                     .data = part.bytes().data(),
                     .type = pjrt::buffer_type(part.dtype()),
                     .dims = part.dims().data(),
                     .num_dims = part.dims().size(),
                     .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes,
                     .device = owner->devices[place]});
    buffer->parts.push_back(buffer->own(started.buffer));
    // The capture keeps the memory alive until the plugin has read it.
    plugin.on_ready(started.done_with_host_buffer, [part] {});
  }
  return Buffer(buffer);
}

}  // namespace

Devices::Devices(const DeviceOptions& asked) {
  DeviceOptions options = asked;
  if (options.platform == "auto") options.platform = find_accelerators().best_platform();
  if (options.platform != "tpu" && options.platform != "cuda" && options.platform != "cpu") {
    refuse("`platform` is {}; it takes auto, tpu, cuda or cpu", options.platform);
  }
  if (options.replicas < 0 || options.replicas > kMostVirtualDevices) {
    refuse("`replicas` is {}; it takes 1 to {}", options.replicas, kMostVirtualDevices);
  }
  if (options.platform == "cpu") options.replicas = std::max(options.replicas, 1);
  cluster::Hosts& hosts =
      options.alone ? cluster::Hosts::alone() : cluster::Hosts::join(options.platform == "tpu");
  hosts.expect_same("their devices", options.platform);
  if (options.plugin.empty() && !environment("SCULLER_INSTALL_PLUGIN").empty())
    install_missing_plugin(options.platform);
  if (options.plugin.empty()) options.plugin = default_plugin(options.platform);

  GpuChoice gpus;
  const auto explained = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      const bool was_detected = asked.platform == "auto" && options.platform != "cpu";
      fail("{}the {} plugin failed: {}. {}", was_detected ? "this machine has an accelerator, but " : "",
           options.platform, error.what(), remedy(options, gpus.driver));
    }
  };
  if (options.platform == "cuda") {
    gpus.driver = ask_cuda_driver();
    explained([&] { check_cuda_driver(gpus.driver, options.plugin); });
    gpus.ordinals = own_gpus(gpus.driver.gpus, options.replicas, hosts);
  }
  explained([&] { impl_ = connect(options, hosts, gpus); });
  place_devices(*impl_);
}

const std::string& Devices::platform() const { return impl_->options.platform; }

int Devices::replicas() const { return impl_->replicas(); }

const std::vector<int>& Devices::local_places() const { return impl_->places; }

int Devices::rank() const { return impl_->hosts.rank(); }

int Devices::processes() const { return impl_->hosts.size(); }

void Devices::barrier(Name label) const { impl_->hosts.gather(label, ""); }

bool Devices::any(bool value) const { return impl_->hosts.any("any", value); }

Arrays Devices::broadcast(const Arrays& arrays, int from_rank) const {
  const std::string own = rank() == from_rank ? to_safetensors({arrays}) : "";
  return parse_safetensors(bytes_of(impl_->hosts.broadcast("broadcast", own, from_rank))).tensors;
}

std::vector<Arrays> Devices::gather(const Arrays& arrays) const {
  if (processes() == 1) return {arrays};
  std::vector<Arrays> all;
  for (const std::string& bytes : impl_->hosts.gather("gather", to_safetensors({arrays})))
    all.push_back(parse_safetensors(bytes_of(bytes)).tensors);
  return all;
}

Buffers Devices::replicate(const Arrays& arrays) const {
  Buffers buffers;
  for (const auto& [name, array] : arrays) buffers.set(name, upload(impl_, array, {array.shape()}));
  return buffers;
}

Buffers Devices::shard(const Arrays& arrays) const {
  const int64_t local = std::ssize(impl_->devices);
  Buffers buffers;
  for (const auto& [name, array] : arrays) {
    if (array.dims().empty() || array.dims()[0] % local != 0) {
      refuse("shard: {} is {}, which cannot be cut evenly over {} devices; pad it", name,
             to_string(array.shape()), local);
    }
    Shape whole = array.shape();
    whole.dims[0] = whole.dims[0] / local * replicas();
    buffers.set(name, upload(impl_, array, {whole, Placement::split}));
  }
  return buffers;
}

Buffers store_in_shards(const Devices& devices, const Arrays& arrays) {
  Buffers buffers;
  for (const auto& [name, array] : arrays) {
    const lower::Port port{.shape = array.shape(),
                           .shard_axis = lower::shard_axis_for(array.dims(), devices.impl()->ids.size())};
    buffers.set(name, upload(devices.impl(), array, port));
  }
  return buffers;
}

bool is_in_shards(const Buffer& buffer) { return buffer.impl().port.shard_axis.has_value(); }

int64_t memory_capacity(const Devices& devices) {
  const Devices::Impl& impl = *devices.impl();
  pjrt::Padded stats(PJRT_Device_MemoryStats_Args{.device = impl.devices[0]});
  const bool is_told = impl.plugin.consume(impl.plugin->PJRT_Device_MemoryStats(&stats.value)).empty();
  return is_told && stats.value.bytes_limit_is_set ? stats.value.bytes_limit : 0;
}

bool is_out_of_memory(const Error& error) {
  return Name(error.what()).find(pjrt::kOutOfMemory) != Name::npos;
}

cluster::Hosts& hosts_of(const Devices& devices) { return devices.impl()->hosts; }

std::function<std::string()> start_trace(const Devices& devices) {
  return pjrt::start_trace(devices.impl()->plugin);
}

DeviceReport report_on(const Devices& devices) {
  const Devices::Impl& impl = *devices.impl();
  const PJRT_Api_Version& api = impl.plugin->pjrt_api_version;
  return {impl.plugin.path(), fmt::format("{}.{}", api.major_version, api.minor_version),
          impl.libraries.empty() ? impl.version : impl.version + ", " + impl.libraries, impl.kind, impl.ids};
}

bool has_fast_bfloat16(const Devices& devices) {
  const Devices::Impl& impl = *devices.impl();
  if (devices.platform() == "cpu") return cpu::has_bfloat16() && !impl.options.portable;
  if (devices.platform() == "tpu") return true;

  // GPUs have it from Ampere, which is compute capability 8.
  const auto found = impl.plugin.call(impl.plugin->PJRT_DeviceDescription_Attributes,
                                      {.device_description = description_of(impl.plugin, impl.devices[0])});
  for (const PJRT_NamedValue& attribute : std::span(found.attributes, found.num_attributes)) {
    if (Name(attribute.name, attribute.name_size) == "compute_capability" &&
        attribute.type == PJRT_NamedValue_kString) {
      return std::stoi(std::string(attribute.string_value, attribute.value_size)) >= 8;
    }
  }
  return true;
}

}  // namespace sculler
