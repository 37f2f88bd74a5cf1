#include "data/pack/shard_maker.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/system.h"
#include "data/names.h"
#include "data/pack/format.h"
#include "data/picture_cache.h"
#include "io/archive.h"
#include "io/tfrecord.h"

namespace sculler {
namespace {

/// Up to this many pixels, a file that is not a JPEG saves little room and costs a decoding in every epoch.
constexpr int64_t kTinyPixels = 64 * 64;

struct PackedSample {
  std::string bytes{};
  IndexEntry::Kind kind = IndexEntry::Kind::file;
  PictureSizes sizes{};
  int64_t source_bytes = 0;
  uint64_t source_checksum = 0;
  std::optional<std::string> fault{};
};

/// Empty for a format that no other program's reader of shards knows.
std::string extension_for(std::string_view file) {
  if (file.starts_with("\x89PNG")) return "png";
  if (file.starts_with("RIFF")) return "webp";
  return file.starts_with("\xff\xd8") ? "jpg" : "";
}

/// TensorFlow's trainers stop at WebP.
bool is_read_by_others(std::string_view file, const std::string& format) {
  const std::string extension = extension_for(file);
  return extension == "jpg" || extension == "png" || (extension == "webp" && format == "webdataset");
}

void pack_picture(const Sample& sample, const PackOptions& options, PackedSample& packed) {
  const bool as_tiles = options.format == "tiles";
  const Picture::Reads reads = as_tiles ? Picture::Reads::many : Picture::Reads::once;
  Picture picture = picture_of(sample, reads);
  bool has_file = sample.encoded.has_value();
  const bool shrinks = options.max_side > 0 && std::max(picture.width(), picture.height()) > options.max_side;
  if (shrinks || !sample.picked_channels.empty()) {
    packed.bytes = shrinks ? encode_shrunk(picture, options.max_side) : encode_losslessly(picture);
    picture = Picture::decode(bytes_of(packed.bytes), reads);
    has_file = true;
  }
  packed.sizes = {picture.height(), picture.width(), picture.channels()};

  // The stored form has no room for 16 bits.
  const bool is_tiny = int64_t{picture.width()} * picture.height() <= kTinyPixels && !picture.is_wide();
  if (as_tiles && (picture.is_tiled() || is_tiny || !has_file)) {
    packed.kind = IndexEntry::Kind::stored;
    packed.bytes = text_of(picture.stored().bytes());
  } else if (!as_tiles && (!has_file || !is_read_by_others(packed.bytes, options.format))) {
    packed.bytes = encode_losslessly(picture);
  }
}

Array source_of(const Sample& sample) {
  return sample.encoded.value_or(sample.stored.value_or(sample.pixels.value_or(Array())));
}

/// An array's width counts too, since the same bytes make pictures of many shapes.
uint64_t checksum_of_source(const Sample& sample) {
  const Array source = source_of(sample);
  const Bytes picks = std::as_bytes(std::span(sample.picked_channels));
  return checksum_of(source.bytes()) + (source.dims().size() > 1 ? source.dims()[1] : 0) +
         (picks.empty() ? 0 : checksum_of(picks));
}

std::string joined_checksum(const std::vector<uint64_t>& checksums) {
  return hex_checksum_of(std::as_bytes(std::span(checksums)));
}

PackedSample pack_sample(const Dataset& dataset, int64_t index, const PackOptions& options) {
  PackedSample packed;
  packed.fault = fault_of([&] {
    const Sample sample = dataset.read(index);
    packed.source_bytes = source_of(sample).size();
    packed.source_checksum = checksum_of_source(sample);
    if (sample.encoded) packed.bytes = text_of(sample.encoded->bytes());
    pack_picture(sample, options, packed);
  });
  if (packed.bytes.size() > INT32_MAX)
    refuse("{} takes more than a shard's 2 GiB for a picture; pass `max_side`", dataset.name(index));
  return packed;
}

/// With the keys of imagenet_to_gcs.py, which counts classes from 1.
std::string tfrecord_of(const PackedSample& packed, const std::string& name, int32_t label,
                        const std::vector<std::string>& classes) {
  std::string format = extension_for(packed.bytes) == "jpg" ? "jpeg" : extension_for(packed.bytes);
  std::ranges::transform(format, format.begin(), [](unsigned char letter) { return std::toupper(letter); });
  Example example{{"image/height", {.numbers = {packed.sizes.height}}},
                  {"image/width", {.numbers = {packed.sizes.width}}},
                  {"image/colorspace", {.strings = {"RGB"}}},
                  {"image/channels", {.numbers = {3}}},
                  {"image/format", {.strings = {format}}},
                  {"image/filename", {.strings = {name}}},
                  {"image/encoded", {.strings = {packed.bytes}}}};
  if (label != kNoLabel) {
    example.set("image/class/label", {.numbers = {label + 1}});
    example.set("image/class/synset", {.strings = {classes[label]}});
  }
  return make_tfrecord(example);
}

/// The key is a number, since WebDataset would cut a name at its first dot.
void add_web_sample(std::vector<std::pair<std::string, std::string>>& members, PackedSample& packed,
                    const Dataset& dataset, int64_t index) {
  const std::string key = fmt::format("{:08}.", index);
  const nlohmann::json notes = {
      {"filename", dataset.name(index)}, {"width", packed.sizes.width}, {"height", packed.sizes.height}};
  const std::string extension = extension_for(packed.bytes);
  members.emplace_back(key + extension, std::move(packed.bytes));
  if (dataset.label(index) != kNoLabel)
    members.emplace_back(key + "cls", std::to_string(dataset.label(index)));
  members.emplace_back(key + "json", notes.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace

int64_t MadeShard::bytes() const {
  int64_t total = 0;
  for (const std::string& part : parts) total += std::ssize(part);
  return total;
}

std::string source_checksum_of(const Dataset& dataset, std::span<const int64_t> indices, int threads) {
  if (dataset.prefetch) std::ranges::for_each(indices, dataset.prefetch);
  std::vector<uint64_t> checksums(indices.size());
  parallel_for(std::ssize(indices), threads, [&](int64_t place) {
    fault_of([&] { checksums[place] = checksum_of_source(dataset.read(indices[place])); });
  });
  return joined_checksum(checksums);
}

MadeShard make_shard(const Dataset& dataset, std::span<const int64_t> indices,
                     const std::vector<std::string>& classes, const PackOptions& options, BadFiles& bad_files,
                     const std::function<void()>& on_sample) {
  if (dataset.prefetch) std::ranges::for_each(indices, dataset.prefetch);
  std::vector<PackedSample> samples(indices.size());
  parallel_for(std::ssize(indices), options.threads, [&](int64_t place) {
    samples[place] = pack_sample(dataset, indices[place], options);
    if (const auto& fault = samples[place].fault) bad_files.add(indices[place], *fault);
    on_sample();
  });

  std::vector<uint64_t> checksums(samples.size());
  std::ranges::transform(samples, checksums.begin(), &PackedSample::source_checksum);
  MadeShard shard{.source_checksum = joined_checksum(checksums)};
  std::vector<std::pair<std::string, std::string>> members;
  for (size_t place = 0; place < indices.size(); ++place) {
    PackedSample& packed = samples[place];
    const int64_t index = indices[place];
    const std::string name = dataset.name(index);
    shard.source_bytes += packed.source_bytes;
    if (packed.fault) shard.skipped.push_back({name, *packed.fault});
    // Tiles keep a bad file, so that the others keep their positions and batches stay the same. Other
    // programs read the other formats, and would stop at it.
    if (packed.fault && options.format != "tiles") continue;
    ++shard.samples;

    if (options.format == "tfrecord") {
      shard.parts.push_back(tfrecord_of(std::exchange(packed, {}), name, dataset.label(index), classes));
    } else if (options.format == "webdataset") {
      add_web_sample(members, packed, dataset, index);
    } else {
      const std::vector<int32_t> labels = labels_of(dataset, index);
      append_entry(shard.index, {static_cast<uint32_t>(index), static_cast<uint32_t>(packed.bytes.size()),
                                 checksum_of(bytes_of(packed.bytes)), packed.kind, name,
                                 std::as_bytes(std::span(labels))});
      shard.parts.push_back(std::move(packed.bytes));
    }
  }
  if (options.format == "webdataset") shard.parts.push_back(make_tar(members));
  return shard;
}

}  // namespace sculler
