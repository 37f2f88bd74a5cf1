// A C interface to src/image, through which tests/support/picture_probe.py compares it with Pillow and timm.

#include <fmt/format.h>

#include <sstream>

#include "base/errors.h"
#include "image/augment/augmenter.h"
#include "image/framing.h"
#include "image/kernels/colour.h"
#include "image/transform.h"

namespace sculler::image {
namespace {

std::string last_error;

/// Returns the text of an Error, or null.
template <class Work>
const char* attempt(Work work) {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    last_error = error.what();
    return last_error.c_str();
  }
}

template <class T>
void read_value(std::istream& words, T& value) {
  words >> value;
}

template <class T>
void read_value(std::istream& words, std::vector<T>& values) {
  values.clear();
  for (T value; words >> value;) values.push_back(value);
}

void read_value(std::istream& words, std::array<double, 2>& pair) { words >> pair[0] >> pair[1]; }

/// From lines that each hold a field's name and its values.
struct Settings {
  explicit Settings(const char* text) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::string name;
      words >> name;
      const auto field = [&](Name known, auto& value) {
        if (name == known) read_value(words, value);
        return name == known;
      };
#define FIELD(owner, name) field(#name, (owner).name)
      if (!(field("training", training) || FIELD(input, height) || FIELD(input, width) ||
            FIELD(input, channels) || FIELD(input, crop_pct) || FIELD(input, interpolation) ||
            FIELD(input, crop_mode) || FIELD(input, mean) || FIELD(input, exif) || FIELD(input, background) ||
            FIELD(input, white_level) || FIELD(augmentation, no_aug) || FIELD(augmentation, scale) ||
            FIELD(augmentation, ratio) || FIELD(augmentation, hflip) || FIELD(augmentation, vflip) ||
            FIELD(augmentation, color_jitter) || FIELD(augmentation, train_interpolation) ||
            FIELD(augmentation, train_crop_mode) || FIELD(augmentation, crop_padding) ||
            FIELD(augmentation, color_jitter_prob) || FIELD(augmentation, grayscale_prob) ||
            FIELD(augmentation, gaussian_blur_prob) || FIELD(augmentation, aa))) {
        refuse("no setting is called {}", name);
      }
    }
  }

  bool training = false;
  Preprocessing input;
  Augmentation augmentation;
};

std::string to_json(const Edits& edits) {
  std::vector<std::string> items;
  for (const Edit& edit : edits) {
    items.push_back(fmt::format("[{}, {}, {}]", static_cast<int>(edit.effect), edit.amount,
                                edit.interpolation == Interpolation::bicubic));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string to_json(const Augmenter::Plan& plan) {
  std::string json = R"({"edits": )" + to_json(plan.edits);
  if (const auto* mix = std::get_if<AugMix::Plan>(&plan.first)) {
    std::vector<std::string> chains(mix->chains.size());
    std::ranges::transform(mix->chains, chains.begin(), [](const Edits& chain) { return to_json(chain); });
    json += fmt::format(R"(, "chains": [{}], "weights": [{}], "share": {})", fmt::join(chains, ", "),
                        fmt::join(mix->weights, ", "), mix->share);
  }
  if (const auto* fastai = std::get_if<FastaiAugment::Plan>(&plan.first)) {
    json +=
        fmt::format(R"(, "degrees": {}, "zoom": {}, "zoom_x": {}, "zoom_y": {}, "tilt_x": {}, "tilt_y": {})"
                    R"(, "brightness": {}, "contrast": {})",
                    fastai->degrees, fastai->zoom, fastai->zoom_x, fastai->zoom_y, fastai->tilt_x,
                    fastai->tilt_y, fastai->brightness, fastai->contrast);
  }
  return json + "}";
}

}  // namespace

extern "C" {

const char* probe_decode(const std::byte* file, size_t size, const int* picks, int count, Picture** picture) {
  return attempt([&] {
    *picture = new Picture(Picture::decode({file, size}, Picture::Reads::many, {picks, picks + count}));
  });
}

void probe_free(Picture* picture) { delete picture; }

const char* probe_describe(const Picture* picture, int64_t* out) {
  return attempt([&] {
    const std::vector<int64_t> facts{picture->height(), picture->width(), picture->channels(),
                                     picture->is_tiled(), picture->stored().size()};
    std::ranges::copy(facts, out);
  });
}

const char* probe_pixels(const Picture* picture, std::byte* out) {
  return attempt([&] { std::ranges::copy(picture->pixels().bytes(), out); });
}

/// Writes one input for each seed from `first_seed` on.
const char* probe_transform(const Picture* picture, const char* text, int first_seed, int count,
                            uint8_t* out) {
  return attempt([&] {
    const Settings settings(text);
    const Transform transform(settings.input,
                              settings.training ? std::optional(settings.augmentation) : std::nullopt);
    const size_t size =
        static_cast<size_t>(settings.input.height) * settings.input.width * settings.input.channels;
    for (int i = 0; i < count; ++i) transform(*picture, Random(first_seed + i), {out + i * size, size});
  });
}

/// Writes 15 numbers for each seed: what training chooses for a picture of this size.
const char* probe_framing(int width, int height, const char* text, int first_seed, int count, int64_t* out) {
  return attempt([&] {
    const Settings settings(text);
    for (int i = 0; i < count; ++i) {
      Random random(first_seed + i);
      const Framing framing =
          frame_for_training({width, height}, settings.input, settings.augmentation, random);
      for (const Axis& axis : {framing.crop.x, framing.crop.y}) {
        for (const int value : {axis.start, axis.size, axis.resized, axis.first, axis.count, +axis.flip})
          *out++ = value;
      }
      *out++ = framing.left;
      *out++ = framing.top;
      *out++ = framing.crop.interpolation == Interpolation::bicubic;
    }
  });
}

/// Points `json` at a list, with an item for each seed, of what training does to the pixels of the crop.
const char* probe_plans(int width, int height, const char* text, int first_seed, int count,
                        const char** json) {
  return attempt([&] {
    const Settings settings(text);
    const Augmenter augmenter(settings.augmentation);
    std::vector<std::string> plans;
    for (int i = 0; i < count; ++i) {
      Random random(first_seed + i);
      frame_for_training({width, height}, settings.input, settings.augmentation, random);
      plans.push_back(to_json(augmenter.draw(random)));
    }
    static std::string kept;
    kept = fmt::format("[{}]", fmt::join(plans, ", "));
    *json = kept.c_str();
  });
}

const char* probe_edit(const Picture* picture, int effect, double amount, int bicubic, const Fill* outside,
                       uint8_t* out) {
  return attempt([&] {
    const int width = picture->width();
    const int height = picture->height();
    Canvas canvas;
    canvas.reshape(width, height, picture->channels());
    read_crop(*picture, {Axis::whole(0, width, width), Axis::whole(0, height, height)}, canvas.at(0, 0));
    apply_edits({{Effect{effect}, amount, bicubic ? Interpolation::bicubic : Interpolation::bilinear}},
                canvas, *outside);
    interleave(canvas, out);
  });
}

}  // extern "C"
}  // namespace sculler::image
