#include "image/framing.h"

#include <cmath>

namespace sculler::image {
namespace {

/// Python's `round`, which takes a half to the even side. A thin picture may not make a side overflow.
int round_to_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 0x1p30))); }

int round_to_side(double value) { return std::max(1, round_to_even(value)); }

double log_uniform(std::array<double, 2> range, Random& random) {
  return std::exp(random.uniform(std::log(range[0]), std::log(range[1])));
}

Interpolation interpolation_named(Name name) {
  return name == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear;
}

Size size_of_input(const Preprocessing& input) { return {input.width, input.height}; }

/// Where a window starts in a side: negative when it begins before the side does.
struct Offset {
  int x = 0;
  int y = 0;
};

Offset centred(Size resized, Size window) {
  const auto start = [](int side, int length) {
    return side >= length ? round_to_even((side - length) / 2.0) : -((length - side) / 2);
  };
  return {start(resized.width, window.width), start(resized.height, window.height)};
}

/// Resizes the whole picture, and looks at it through a window.
Framing through_window(Size picture, Size resized, Size window, Offset offset, Padding padding) {
  const auto axis = [](int side, int resized_side, int start, int length) {
    const int first = std::max(start, 0);
    return Axis{0, side, resized_side, first, std::min(start + length, resized_side) - first};
  };
  return {{axis(picture.width, resized.width, offset.x, window.width),
           axis(picture.height, resized.height, offset.y, window.height)},
          std::max(-offset.x, 0),
          std::max(-offset.y, 0),
          padding};
}

Framing through_centre(Size picture, Size resized, Size window, Padding padding = Padding::black) {
  return through_window(picture, resized, window, centred(resized, window), padding);
}

enum class Fit { cover, inside };

/// Keeps the picture's shape, apart from a stretch of each side.
Size fitted(Size picture, Size box, Fit fit, double stretch_x = 1, double stretch_y = 1) {
  const double across = static_cast<double>(picture.width) / box.width;
  const double down = static_cast<double>(picture.height) / box.height;
  const double ratio = fit == Fit::cover ? std::min(across, down) : std::max(across, down);
  return {round_to_side(picture.width * stretch_x / ratio),
          round_to_side(picture.height * stretch_y / ratio)};
}

Size with_short_side(Size picture, int side) {
  const auto scaled = [&](int length) {
    return round_to_side(
        std::floor(static_cast<double>(side) * length / std::min(picture.width, picture.height)));
  };
  return {scaled(picture.width), scaled(picture.height)};
}

Framing random_resized_crop(Size picture, Size input, const Augmentation& augmentation, Random& random) {
  const auto crop = [&](int left, int top, Size size) {
    return Framing{{Axis::whole(left, size.width, input.width), Axis::whole(top, size.height, input.height)}};
  };
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        random.uniform(augmentation.scale[0], augmentation.scale[1]) * picture.width * picture.height;
    const double ratio = log_uniform(augmentation.ratio, random);
    const Size size{round_to_side(std::sqrt(area * ratio)), round_to_side(std::sqrt(area / ratio))};
    if (size.width > picture.width || size.height > picture.height) continue;
    const int top = random.below(picture.height - size.height + 1);
    const int left = random.below(picture.width - size.width + 1);
    return crop(left, top, size);
  }
  const Size size{std::min(picture.width, round_to_side(picture.height * augmentation.ratio[1])),
                  std::min(picture.height, round_to_side(picture.width / augmentation.ratio[0]))};
  return crop((picture.width - size.width) / 2, (picture.height - size.height) / 2, size);
}

/// timm's "rkrc" and "rkrr": a resize that nearly keeps the shape, then a centred or random window.
Framing keep_ratio_crop(Size picture, Size input, const Augmentation& augmentation, Random& random) {
  double zoom = 1;
  if (random.uniform() < 0.5)
    zoom = 1 / std::sqrt(random.uniform(augmentation.scale[0], augmentation.scale[1]));
  double widening = 1;
  if (random.uniform() < 0.5) widening = std::sqrt(log_uniform(augmentation.ratio, random));
  const Size resized = fitted(picture, input, Fit::cover, zoom * widening, zoom / widening);
  if (augmentation.train_crop_mode == "rkrc")
    return through_centre(picture, resized, input, Padding::reflection);

  const auto start = [&](int excess) {
    return static_cast<int>(random.below(std::abs(excess) + 1)) * (excess < 0 ? -1 : 1);
  };
  const Offset offset{start(resized.width - input.width), start(resized.height - input.height)};
  return through_window(picture, resized, input, offset, Padding::reflection);
}

Framing padded_crop(Size picture, Size input, int padding, Random& random) {
  const auto start = [&] { return static_cast<int>(random.below(2 * padding + 1)) - padding; };
  return through_window(picture, input, input, {start(), start()}, Padding::black);
}

Framing choose_crop(Size picture, Size input, const Augmentation& augmentation, Random& random) {
  const std::string& mode = augmentation.train_crop_mode;
  if (mode == "rkrc" || mode == "rkrr") return keep_ratio_crop(picture, input, augmentation, random);
  if (mode == "pad") return padded_crop(picture, input, augmentation.crop_padding, random);
  if (mode == "border")
    return through_centre(picture, fitted(picture, input, Fit::inside), input, Padding::mean);
  return random_resized_crop(picture, input, augmentation, random);
}

/// The same pixels, in a picture that is stored mirrored.
Axis mirrored(Axis axis, int side) {
  return {side - axis.start - axis.size,          axis.size,  axis.resized,
          axis.resized - axis.first - axis.count, axis.count, !axis.flip};
}

bool is_sideways(int orientation) { return orientation >= 5; }

}  // namespace

Framing frame_for_evaluation(Size picture, const Preprocessing& input) {
  const Size window = size_of_input(input);
  const Size box{round_to_side(std::floor(input.width / input.crop_pct)),
                 round_to_side(std::floor(input.height / input.crop_pct))};
  Interpolation interpolation = interpolation_named(input.interpolation);
  Framing framing;
  if (input.crop_mode == "squash") {
    framing = through_centre(picture, box, window);
  } else if (input.crop_mode == "border") {
    framing = through_centre(picture, fitted(picture, box, Fit::inside), window, Padding::mean);
  } else if (input.crop_mode == "center_floor") {
    // As in transformers, half a pixel of margin is rounded down, and not to even.
    const Size resized =
        box.width == box.height ? with_short_side(picture, box.width) : fitted(picture, box, Fit::cover);
    const Offset offset{(resized.width - window.width) / 2, (resized.height - window.height) / 2};
    framing = through_window(picture, resized, window, offset, Padding::black);
  } else if (box.width == box.height) {
    framing = through_centre(picture, with_short_side(picture, box.width), window);
  } else {
    framing = through_centre(picture, fitted(picture, box, Fit::cover), window);
    interpolation = Interpolation::bilinear;  // timm does not pass the model's on for an oblong input.
  }
  framing.crop.interpolation = interpolation;
  return framing;
}

Framing frame_for_training(Size picture, const Preprocessing& input, const Augmentation& augmentation,
                           Random& random) {
  const Size window = size_of_input(input);
  if (augmentation.no_aug) {
    Framing framing = through_centre(picture, window, window);
    framing.crop.interpolation = interpolation_named(input.interpolation);
    return framing;
  }
  Framing framing = choose_crop(picture, window, augmentation, random);
  Crop& crop = framing.crop;
  crop.interpolation = choose_interpolation(augmentation.train_interpolation, random);
  crop.x.flip = random.uniform() < augmentation.hflip;
  crop.y.flip = random.uniform() < augmentation.vflip;
  if (crop.x.flip) framing.left = window.width - framing.left - crop.x.count;
  if (crop.y.flip) framing.top = window.height - framing.top - crop.y.count;
  return framing;
}

Interpolation choose_interpolation(Name name, Random& random) {
  if (name == "random") return random.below(2) ? Interpolation::bicubic : Interpolation::bilinear;
  return interpolation_named(name);
}

Size upright_size(const Picture& picture, int orientation) {
  return is_sideways(orientation) ? Size{picture.height(), picture.width()}
                                  : Size{picture.width(), picture.height()};
}

void read_upright_crop(const Picture& picture, int orientation, Crop crop, const Destination& destination) {
  if (is_sideways(orientation)) std::swap(crop.x, crop.y);
  if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {
    crop.x = mirrored(crop.x, picture.width());
  }
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    crop.y = mirrored(crop.y, picture.height());
  }
  if (!is_sideways(orientation)) return read_crop(picture, crop, destination);

  thread_local Canvas sideways;
  sideways.reshape(crop.x.count, crop.y.count, destination.channels);
  read_crop(picture, crop, sideways.at(0, 0));
  const bool planar = destination.plane_stride != 0;
  const ptrdiff_t pixel_stride = planar ? 1 : destination.channels;
  for (int channel = 0; channel < destination.channels; ++channel) {
    uint8_t* plane = destination.data + channel * (planar ? destination.plane_stride : 1);
    for (int y = 0; y < crop.x.count; ++y) {
      const uint8_t* column = sideways.plane(channel) + y;
      uint8_t* row = plane + y * destination.row_stride;
      for (ptrdiff_t x = 0; x < crop.y.count; ++x) row[x * pixel_stride] = column[x * crop.x.count];
    }
  }
}

void pad(Canvas& canvas, const Framing& framing, Fill mean) {
  const int right = framing.left + framing.crop.x.count;
  const int bottom = framing.top + framing.crop.y.count;
  const bool reflects = framing.padding == Padding::reflection;
  for (int channel = 0; channel < canvas.channels(); ++channel) {
    const uint8_t fill = framing.padding == Padding::mean ? mean[channel] : 0;
    const auto pad_columns = [&](uint8_t* row, int first, int end) {
      for (int x = first; x < end; ++x) {
        row[x] = reflects ? row[framing.left + reflect(x - framing.left, framing.crop.x.count)] : fill;
      }
    };
    for (int y = framing.top; y < bottom; ++y) {
      pad_columns(canvas.row(channel, y), 0, framing.left);
      pad_columns(canvas.row(channel, y), right, canvas.width());
    }
    for (int y = 0; y < canvas.height(); ++y) {
      if (y >= framing.top && y < bottom) continue;
      if (reflects) {
        const int source = framing.top + reflect(y - framing.top, framing.crop.y.count);
        std::copy_n(canvas.row(channel, source), canvas.width(), canvas.row(channel, y));
      } else {
        std::fill_n(canvas.row(channel, y), canvas.width(), fill);
      }
    }
  }
}

}  // namespace sculler::image
