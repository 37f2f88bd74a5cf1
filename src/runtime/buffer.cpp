#include "sculler/runtime/buffer.h"

#include "base/errors.h"
#include "runtime/client.h"
#include "runtime/queries.h"

namespace sculler {
namespace {

void download(const pjrt::Plugin& plugin, PJRT_Buffer* part, const Array& into) {
  // Without a layout the bytes come in the device's own order of axes, which a TPU chooses freely.
  Dims minor_to_major;
  for (int64_t axis = std::ssize(into.dims()) - 1; axis >= 0; --axis) minor_to_major.push_back(axis);
  pjrt::Padded row_major(PJRT_Buffer_MemoryLayout{.type = PJRT_Buffer_MemoryLayout_Type_Tiled});
  row_major.value.tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                           .minor_to_major = minor_to_major.data(),
                           .minor_to_major_size = minor_to_major.size()};
  plugin.await(plugin
                   .call(plugin->PJRT_Buffer_ToHostBuffer, {.src = part,
                                                            .host_layout = &row_major.value,
                                                            .dst = into.bytes().data(),
                                                            .dst_size = into.bytes().size()})
                   .event);
}

}  // namespace

pjrt::Owned<PJRT_Buffer> Buffer::Impl::own(PJRT_Buffer* part) const {
  return owner->plugin.own<&PJRT_Buffer_Destroy_Args::buffer>(part, owner->plugin->PJRT_Buffer_Destroy);
}

Buffer::Impl& Buffer::impl() const {
  if (!impl_) refuse("a Buffer was used before anything was assigned to it");
  if (impl_->donated) refuse("this buffer was donated to a program; use the output of the same name instead");
  return *impl_;
}

const Shape& Buffer::shape() const { return impl().port.shape; }

Placement Buffer::placement() const { return impl().port.placement; }

Array Buffer::to_host() const {
  const Impl& buffer = impl();
  if (buffer.port.shard_axis)
    refuse("this buffer lies in shards; pass it through a program to put it together");
  const cluster::Hosts::Waiting waiting(buffer.owner->hosts);
  Dims dims = shape().dims;
  if (placement() == Placement::replicated) {
    Array array(shape().dtype, dims);
    download(buffer.owner->plugin, buffer.parts[0].get(), array);
    return array;
  }
  const int64_t rows = dims[0] / buffer.owner->replicas();
  dims[0] = rows * std::ssize(buffer.parts);
  Array array(shape().dtype, dims);
  for (size_t place = 0; place < buffer.parts.size(); ++place) {
    download(buffer.owner->plugin, buffer.parts[place].get(), array.rows(place * rows, rows));
  }
  return array;
}

Arrays to_host(const Buffers& buffers) {
  Arrays arrays;
  for (const auto& [name, buffer] : buffers) arrays.set(name, buffer.to_host());
  return arrays;
}

void update_in_place(const Buffer& buffer) { buffer.impl().is_updated_in_place = true; }

void when_ready(const Buffer& buffer, std::function<void()> then) {
  const pjrt::Plugin& plugin = buffer.impl().owner->plugin;
  plugin.on_ready(plugin.call(plugin->PJRT_Buffer_ReadyEvent, {.buffer = buffer.impl().parts[0].get()}).event,
                  std::move(then));
}

}  // namespace sculler
