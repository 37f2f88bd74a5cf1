#include "score/audit/likeness.h"

#include "base/arithmetic.h"

#include <numeric>

#include "data/identity.h"
#include "score/audit/labels.h"
#include "sculler/graph/control.h"
#include "sculler/graph/ops.h"
#include "sculler/runtime/program.h"

namespace sculler {
namespace {

constexpr int64_t kNeighbours = 8;
constexpr int kSketchSide = 16;
constexpr int64_t kSketchBytes = int64_t{kSketchSide} * kSketchSide * 3;

// Cosine distances are 0 to 2.
constexpr double kNoNeighbour = 3;

// "place" and cosine "distance", both [rows, kNeighbours] and nearest first, of the rows of other families.
Tensors nearest_rows(const Tensor& vectors, const Tensor& families) {
  constexpr int64_t kMostDistances = int64_t{1} << 24;
  const int64_t rows = vectors.dim(0);
  const int64_t block = std::clamp<int64_t>(kMostDistances / rows, 1, rows);
  const Tensor units = vectors * reshape(rsqrt(sum(vectors * vectors, {1}) + 1e-20), {rows, 1});
  const Tensor columns = transpose(units, {1, 0});
  const auto search_block = [&](const Tensors& found, const Tensor& number) {
    const Tensor first = number * block;
    const Tensor is_kin = equal(reshape(dynamic_slice(families, first, block), {block, 1}), families);
    const Tensor distances =
        where(is_kin, kNoNeighbour, 1 - matmul(dynamic_slice(units, first, block), columns));
    const auto take_nearest = [&](const Tensors& left, const Tensors& /*row*/) {
      const Tensor place = argmax(-left["distances"]);
      const Tensor is_taken = equal(arange(rows), reshape(place, {block, 1}));
      return Scanned{{{"distances", where(is_taken, kNoNeighbour, left["distances"])}},
                     {{"place", place}, {"distance", -amax(-left["distances"], {1})}}};
    };
    const Tensors nearest =
        scan({{"distances", distances}}, {{"rank", arange(kNeighbours)}}, take_nearest).stacked;
    Tensors more;
    for (const auto& [name, own] : nearest)
      more.set(name, dynamic_update(found[name], first, transpose(own, {1, 0})));
    return more;
  };
  const int64_t blocks = ceil_div(rows, block);
  return loop(
      blocks,
      {{"place", full({rows, kNeighbours}, 0, DType::i32)}, {"distance", full({rows, kNeighbours}, 0)}},
      search_block);
}

Arrays neighbours_by(const Devices& devices, const std::function<Tensor(const Tensor&)>& describe,
                     const Array& rows, const std::vector<int64_t>& families) {
  const Program search =
      jit(devices, [&](const Tensors& in) { return nearest_rows(describe(in["rows"]), in["families"]); });
  const Array narrow = Array::of<int32_t>({families.begin(), families.end()}, {std::ssize(families)});
  return devices.broadcast(to_host(search(devices.replicate({{"rows", rows}, {"families", narrow}}))));
}

// Each whole picture in a few pixels, which resizing and compression hardly change.
Array sketches_of(const Dataset& pictures, const LoaderOptions& reading) {
  Preprocessing input{.height = kSketchSide, .width = kSketchSide, .crop_pct = 1, .crop_mode = "squash"};
  std::tie(input.exif, input.background, input.white_level) =
      std::tie(reading.input.exif, reading.input.background, reading.input.white_level);
  Loader loader(pictures, {.input = input, .threads = reading.threads, .identifies = false});
  Array sketches(DType::u8, {pictures.size, kSketchSide, kSketchSide, 3});
  loader.start(0);
  while (const std::optional<HostBatch> batch = loader.next()) {
    for (int64_t row = 0; row < std::ssize(batch->indices); ++row) {
      if (batch->indices[row] < 0) continue;
      std::ranges::copy(batch->arrays["image"].rows(row, 1).bytes(),
                        sketches.rows(batch->indices[row], 1).bytes().begin());
    }
  }
  return sketches;
}

// Levels alone would make all pictures on one background alike.
Tensor edges_of(const Tensor& sketches) {
  const Tensor grey = mean(cast(sketches, DType::f32), {3});
  const auto along = [&](int axis) {
    return reshape(slice(grey, axis, 1, kSketchSide) - slice(grey, axis, 0, kSketchSide - 1),
                   {grey.dim(0), -1});
  };
  return concatenate({along(1), along(2)}, 1);
}

bool have_same_colours(const Array& sketches, int64_t one, int64_t other) {
  constexpr int64_t kMostLevelsApart = 8;
  const std::span levels = sketches.values<uint8_t>();
  int64_t apart = 0;
  for (int64_t i = 0; i < kSketchBytes; ++i)
    apart += std::abs(levels[one * kSketchBytes + i] - levels[other * kSketchBytes + i]);
  return apart <= kMostLevelsApart * kSketchBytes;
}

}  // namespace

std::vector<int64_t> near_originals_of(const Devices& devices, const Dataset& pictures,
                                       const LoaderOptions& reading) {
  constexpr double kAlwaysACopy = 0.005;
  constexpr double kNeverACopy = 0.1;
  std::vector<int64_t> originals = originals_of(pictures, reading.threads);
  const Array sketches = sketches_of(pictures, reading);
  const Arrays nearest = neighbours_by(devices, edges_of, sketches, originals);
  const auto root_of = [&](int64_t index) {
    for (; originals[index] != index; index = originals[index])
      originals[index] = originals[originals[index]];
    return index;
  };
  for (int64_t index = 0; index < pictures.size; ++index) {
    const std::span places = nearest["place"].rows(index, 1).values<int32_t>();
    const std::span distances = nearest["distance"].rows(index, 1).values<float>();
    // Where many pictures look alike, as digits do, a copy must stand out from them.
    const double limit = std::clamp<double>(distances.back() / 4, kAlwaysACopy, kNeverACopy);
    for (int64_t rank = 0; rank < kNeighbours && distances[rank] < limit; ++rank) {
      if (!have_same_colours(sketches, index, places[rank])) continue;
      const int64_t own = root_of(index);
      const int64_t other = root_of(places[rank]);
      originals[std::max(own, other)] = std::min(own, other);
    }
  }
  for (int64_t index = 0; index < pictures.size; ++index) originals[index] = root_of(index);
  return originals;
}

std::vector<std::pair<int64_t, double>> find_outliers(const Devices& devices, const Array& features,
                                                      const std::vector<int64_t>& originals) {
  constexpr double kFewestDeviations = 3.5;
  const Array nearest = neighbours_by(devices, std::identity(), features, originals)["distance"];
  std::vector<double> distances;
  for (int64_t row = 0; row < std::ssize(originals); ++row) {
    const std::span own = nearest.rows(row, 1).values<float>();
    if (own.back() == kNoNeighbour) return {};
    distances.push_back(std::accumulate(own.begin(), own.end(), 0.0) / kNeighbours);
  }
  std::vector<std::pair<int64_t, double>> outliers;
  const std::vector<double> deviations = in_usual_deviations(distances);
  for (int64_t row = 0; row < std::ssize(deviations); ++row) {
    if (deviations[row] > kFewestDeviations) outliers.emplace_back(row, deviations[row]);
  }
  return outliers;
}

}  // namespace sculler
