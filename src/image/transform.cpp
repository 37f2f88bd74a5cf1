#include "image/transform.h"

#include <fmt/format.h>

#include <cmath>

#include "base/errors.h"
#include "image/augment/augmenter.h"
#include "image/framing.h"
#include "image/kernels/colour.h"
#include "image/picture_impl.h"

namespace sculler {
namespace {

using image::Canvas;
using image::Fill;

constexpr int kLargestInputSide = 16384;

void check_range(Name option, double value, double low, double high) {
  if (!(value >= low && value <= high)) refuse("{} must be from {} to {}, not {}", option, low, high, value);
}

void check_interval(Name option, std::array<double, 2> interval) {
  if (!(interval[0] > 0 && interval[0] <= interval[1] && std::isfinite(interval[1]))) {
    refuse("{} takes two positive numbers, the smaller first, not {} {}", option, interval[0], interval[1]);
  }
}

void check_choice(Name option, Name value, std::initializer_list<Name> choices) {
  if (std::ranges::find(choices, value) == choices.end()) {
    refuse("{} must be one of {}, not \"{}\"", option, fmt::join(choices, ", "), value);
  }
}

void check_settings(const Preprocessing& input) {
  check_range("`height`", input.height, 1, kLargestInputSide);
  check_range("`width`", input.width, 1, kLargestInputSide);
  if (input.channels != 1 && input.channels != 3) refuse("`channels` must be 1 or 3, not {}", input.channels);
  check_range("`crop_pct`", input.crop_pct, 0.01, 100);
  check_choice("`interpolation`", input.interpolation, {"bilinear", "bicubic"});
  check_choice("`crop_mode`", input.crop_mode, {"center", "center_floor", "squash", "border"});
  if (input.mean.size() != 1 && input.mean.size() != 3)
    refuse("`mean` takes 1 or 3 values, not {}", input.mean.size());
  if (input.background.size() == 2 || input.background.size() > 3) {
    refuse("`background` takes 1 or 3 values, not {}", input.background.size());
  }
  for (const int level : input.background) check_range("`background`", level, 0, 255);
  check_range("`white_level`", input.white_level, kLevelsAsInPillow, kFullWhiteLevel);
}

void check_settings(const Augmentation& augmentation, const Preprocessing& input) {
  check_interval("`scale`", augmentation.scale);
  check_interval("`ratio`", augmentation.ratio);
  check_range("`hflip`", augmentation.hflip, 0, 1);
  check_range("`vflip`", augmentation.vflip, 0, 1);
  check_range("`color_jitter`", augmentation.color_jitter, 0, image::kLargestFactor - 1);
  check_range("`color_jitter_prob`", augmentation.color_jitter_prob, 0, 1);
  check_range("`grayscale_prob`", augmentation.grayscale_prob, 0, 1);
  check_range("`gaussian_blur_prob`", augmentation.gaussian_blur_prob, 0, 1);
  check_choice("`train_interpolation`", augmentation.train_interpolation, {"random", "bilinear", "bicubic"});
  check_choice("`train_crop_mode`", augmentation.train_crop_mode, {"rrc", "rkrc", "rkrr", "pad", "border"});
  if (augmentation.train_crop_mode == "pad") {
    check_range("`crop_padding`", augmentation.crop_padding, 0, std::min(input.width, input.height) - 1);
  }
}

Fill mean_colour(const Preprocessing& input) {
  Fill fill{};
  for (size_t channel = 0; channel < fill.size(); ++channel) {
    fill[channel] = std::clamp(std::nearbyint(255 * input.mean[channel % input.mean.size()]), 0.0, 255.0);
  }
  return fill;
}

/// The picture as it looks in front of a grey level, or of R, G and B.
Picture flattened(const Picture& picture, const std::vector<int>& background) {
  const auto& [colour, alpha, wide] = std::get<image::Pixels>(picture.impl().content);
  const int stored_channels = picture.channels();
  const int channels = std::max<int>(stored_channels, background.size());
  const int behind[3] = {background.front(), background[background.size() / 2], background.back()};
  const Array flat(DType::u8, {picture.height(), picture.width(), channels});
  const uint8_t* source = colour.values<uint8_t>().data();
  uint8_t* out = flat.values<uint8_t>().data();
  for (const int opacity : alpha->values<uint8_t>()) {
    for (int channel = 0; channel < channels; ++channel) {
      const int level = source[stored_channels == 1 ? 0 : channel];
      *out++ = (level * opacity + behind[channel] * (255 - opacity) + 127) / 255;
    }
    source += stored_channels;
  }
  return Picture::from_pixels(flat);
}

}  // namespace

struct Transform::Impl {
  Preprocessing input;
  std::optional<Augmentation> augmentation;
  Fill mean;
  std::optional<image::Augmenter> augmenter{};
};

Transform::Transform(const Preprocessing& input, const std::optional<Augmentation>& augmentation) {
  check_settings(input);
  Impl impl{input, augmentation, mean_colour(input)};
  if (std::optional<Augmentation>& training = impl.augmentation) {
    if (training->train_interpolation.empty()) training->train_interpolation = input.interpolation;
    check_settings(*training, input);
    if (!training->no_aug) impl.augmenter.emplace(*training);
  }
  impl_ = std::make_shared<const Impl>(std::move(impl));
}

void Transform::operator()(const Picture& picture, Random random, std::span<uint8_t> out) const {
  const Preprocessing& input = impl_->input;
  if (picture.is_wide()) return (*this)(picture.with_white_level(input.white_level), random, out);
  const size_t view_size = int64_t{input.height} * input.width * input.channels;
  if (out.empty() || out.size() % view_size != 0) {
    refuse("{} bytes cannot hold an input of {}x{}x{}", out.size(), input.height, input.width,
           input.channels);
  }
  const int orientation = input.exif ? picture.orientation() : 1;
  const image::Size size = image::upright_size(picture, orientation);
  const image::Framing framing = impl_->augmentation
                                     ? frame_for_training(size, input, *impl_->augmentation, random)
                                     : frame_for_evaluation(size, input);
  const auto read_into = [&](const image::Destination& destination) {
    const bool shows_background = !input.background.empty() && picture.has_transparency();
    read_upright_crop(shows_background ? flattened(picture, input.background) : picture, orientation,
                      framing.crop, destination);
  };
  const bool fills = framing.fills({input.width, input.height});
  for (size_t start = 0; start < out.size(); start += view_size) {
    const bool is_clean = !impl_->augmenter || (start == 0 && out.size() > view_size);
    const image::Augmenter::Plan plan = is_clean ? image::Augmenter::Plan{} : impl_->augmenter->draw(random);
    if (fills && plan.empty()) {
      read_into(image::Destination::interleaved(&out[start], input.width, input.channels));
      continue;
    }
    thread_local Canvas canvas;
    canvas.reshape(input.width, input.height, input.channels);
    read_into(canvas.at(framing.left, framing.top));
    if (!fills) pad(canvas, framing, impl_->mean);
    plan.apply(canvas, impl_->mean);
    interleave(canvas, &out[start]);
  }
}

}  // namespace sculler
