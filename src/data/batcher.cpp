#include "data/batcher.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/log.h"
#include "data/order.h"
#include "data/sizes.h"

namespace sculler {
namespace {

/// The places of this host's devices, once the layout has been checked.
std::vector<int> local_devices_of(const LoaderOptions& options) {
  const BatchLayout& layout = options.layout;
  if (layout.device_batch < 1 || layout.micro_batches < 1 || layout.devices < 1 || layout.global_batch < 0 ||
      layout.global_batch > layout.rows()) {
    refuse("a batch of {} samples cannot be laid out as {} devices x {} micro-batches x {} rows",
           layout.samples(), layout.devices, layout.micro_batches, layout.device_batch);
  }
  for (const int device : options.local_devices) {
    if (device < 0 || device >= layout.devices)
      refuse("there is no device {} among {}", device, layout.devices);
  }
  if (!options.local_devices.empty()) return options.local_devices;
  std::vector<int> all(layout.devices);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Shape images_shape(int rows, const LoaderOptions& options) {
  if (options.views < 1 || options.views > 16) refuse("`views` is {}; it takes 2 to 16", options.views);
  Shape shape{DType::u8, {rows, options.input.height, options.input.width, options.input.channels}};
  if (options.views > 1) shape.dims.insert(shape.dims.begin() + 1, options.views);
  return shape;
}

std::vector<Transform> transforms_for(const LoaderOptions& options) {
  std::optional<Augmentation> augmentation = options.augmentation;
  if (!augmentation || !augmentation->alternate_flips) return {{options.input, augmentation}};
  augmentation->hflip = 0;
  const Transform plain(options.input, augmentation);
  augmentation->hflip = 1;
  return {plain, {options.input, augmentation}};
}

Dataset with_names_and_labels(Dataset dataset) {
  if (!dataset.name) dataset.name = [](int64_t index) { return fmt::format("sample {}", index); };
  if (!dataset.label) dataset.label = [](int64_t /*index*/) { return kNoLabel; };
  return dataset;
}

}  // namespace

Batcher::Batcher(Dataset dataset, LoaderOptions options)
    : dataset_(with_names_and_labels(std::move(dataset))),
      options_(std::move(options)),
      devices_(local_devices_of(options_)),
      forms_(forms()),
      pictures_(dataset_, options_.cache_bytes, options_.input.white_level, options_.identifies),
      bad_files_(dataset_, options_.max_bad_files) {
  if (options_.repeats < 0) refuse("`repeats` must be 0 or more, but is {}", options_.repeats);
  if (dataset_.size == 0) refuse("there are no pictures to load");
  if (!dataset_.read) refuse("the Dataset cannot be read; set its `read`");
  if (dataset_.fields) fields_ = dataset_.fields(0);
  if (shuffles_blocks(dataset_, options_) && options_.shuffle == "auto" && options_.training) {
    logging::info(
        "The data is remote and large, so it is shuffled in blocks; `shuffle` full reads it at random");
  }
  if (batches_per_epoch() == 0) {
    const BatchLayout& layout = options_.layout;
    refuse("the {} training pictures do not fill a batch of {}; choose a smaller batch",
           std::min(dataset_.size, options_.epoch_samples.value_or(dataset_.size)),
           layout.global_batch ? layout.global_batch : layout.devices * layout.device_batch);
  }
}

int64_t Batcher::batches_per_epoch() const {
  return ceil_div(epoch_length(dataset_, options_), options_.layout.samples());
}

std::vector<Batcher::Form> Batcher::forms() const {
  std::vector<Form> all;
  for (const LoaderOptions& one : options_by_size(options_)) {
    if (!options_.sizes.train_batch_sizes.empty() && one.layout.samples() > dataset_.size)
      refuse("the {} training pictures do not fill a batch of {}; lower `train_batch_sizes`", dataset_.size,
             one.layout.samples());
    std::vector<Transform> transforms = transforms_for(one);
    Ring images(images_shape(rows_in(one.layout), one));
    all.push_back({one.layout,
                   {one.input.height, one.input.width, one.input.channels},
                   std::move(transforms),
                   std::move(images)});
  }
  return all;
}

int Batcher::rows_in(const BatchLayout& layout) const {
  return static_cast<int>(devices_.size()) * layout.micro_batches * layout.device_batch;
}

int Batcher::rows() const { return rows_in(options_.layout); }

Batcher::Epoch Batcher::plan(int epoch) const {
  Epoch planned{
      epoch, epoch_order(dataset_, options_, epoch), {}, Random(options_.seed).fold("augment").fold(epoch)};
  int64_t first = 0;
  for (const int form : draw_sizes(options_, epoch, batches_per_epoch())) {
    int positions = forms_[form].layout.samples();
    if (options_.sizes.train_batch_sizes.empty())
      positions = std::min<int64_t>(positions, std::ssize(planned.order) - first);
    planned.slots.push_back({form, std::exchange(first, first + positions), positions});
  }
  return planned;
}

void Batcher::prefetch(const Epoch& epoch, int64_t first, int64_t end) const {
  if (!dataset_.prefetch) return;
  for (int64_t number = first; number < end; ++number) {
    const Epoch::Slot& slot = epoch.slots[number];
    const BatchLayout& layout = forms_[slot.form].layout;
    for (int row = 0; row < rows_in(layout); ++row) {
      if (const int position = position_of(layout, row); position < slot.positions)
        pictures_.prefetch(epoch.order[(slot.first + position) % std::ssize(epoch.order)]);
    }
  }
}

HostBatch Batcher::allocate(const Epoch& epoch, int64_t number) {
  const Epoch::Slot& slot = epoch.slots[number];
  const BatchLayout& layout = forms_[slot.form].layout;
  const int count = rows_in(layout);
  Arrays arrays{{"image", forms_[slot.form].images.take()},
                {"label", Array(DType::i32, {count})},
                {"mask", Array(DType::f32, {count})}};
  for (const auto& [name, field] : fields_) {
    Dims dims = field.dims();
    dims.insert(dims.begin(), count);
    arrays.set(name, Array(field.dtype(), dims));
  }
  return {.arrays = arrays,
          .indices = std::vector<int64_t>(count, -1),
          .positions = slot.positions,
          .micro_batches = static_cast<int>(ceil_div(slot.positions, layout.devices * layout.device_batch)),
          .digests = std::vector<uint64_t>(count),
          .layout = options_.sizes.train_batch_sizes.empty() ? std::nullopt : std::optional(layout)};
}

int Batcher::position_of(const BatchLayout& layout, int row) const {
  const int device = devices_[row / layout.device_batch / layout.micro_batches];
  const int micro_batch = row / layout.device_batch % layout.micro_batches;
  return (micro_batch * layout.devices + device) * layout.device_batch + row % layout.device_batch;
}

int64_t Batcher::draw(const Epoch& epoch, const Form& form, int64_t position, std::span<uint8_t> out) {
  int64_t index = epoch.order[position % std::ssize(epoch.order)];
  const Random random = epoch.random.fold(position);
  const size_t turn =
      form.transforms.size() > 1 ? (Random(options_.seed).fold(index).bits() + epoch.number) % 2 : 0;
  Random stand_ins = random.fold(0);
  while (
      !bad_files_.attempt(index, [&] { form.transforms[turn](pictures_.get(index), random.fold(1), out); })) {
    if (!options_.training) return -1;
    index = stand_ins.below(dataset_.size);
  }
  if (options_.edit) {
    const Dims& dims = form.picture;
    for (int view = options_.views > 1 ? 1 : 0; view < options_.views; ++view) {
      options_.edit(Array(DType::u8, dims, &out[view * element_count(dims)], nullptr), random.fold(2 + view));
    }
  }
  return index;
}

void Batcher::fill_fields(int64_t index, int row, HostBatch& batch) const {
  const Arrays fields = at_place(dataset_.name(index), [&] { return dataset_.fields(index); });
  for (const auto& [name, first] : fields_) {
    if (!fields.contains(name) || fields[name].shape() != first.shape()) {
      refuse("{}: its field {} is not {}, as the first sample's is; pad it", dataset_.name(index), name,
             to_string(first.shape()));
    }
    std::ranges::copy(fields[name].bytes(), batch.arrays[name].rows(row, 1).bytes().begin());
  }
}

void Batcher::fill(const Epoch& epoch, int64_t number, int first, int end, HostBatch& batch) {
  const std::span<uint8_t> images = batch.arrays["image"].values<uint8_t>();
  const std::span<int32_t> labels = batch.arrays["label"].values<int32_t>();
  const std::span<float> mask = batch.arrays["mask"].values<float>();
  const size_t image_size = images.size() / mask.size();
  const Epoch::Slot& slot = epoch.slots[number];
  const Form& form = forms_[slot.form];

  for (int row = first; row < end; ++row) {
    const std::span<uint8_t> image = images.subspan(row * image_size, image_size);
    const int position = position_of(form.layout, row);
    const int64_t index = position < slot.positions ? draw(epoch, form, slot.first + position, image) : -1;
    if (index < 0) {
      std::ranges::fill(image, 0);
      continue;
    }
    batch.indices[row] = index;
    batch.digests[row] = pictures_.digest(index);
    labels[row] = dataset_.label(index);
    mask[row] = 1;
    if (!fields_.empty()) fill_fields(index, row, batch);
  }
}

}  // namespace sculler
