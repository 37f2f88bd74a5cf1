#pragma once

#include <array>
#include <string>

namespace sculler {

/// timm's training flags of the same names, with its defaults.
struct Augmentation {
  bool no_aug = false;
  std::array<double, 2> scale{0.08, 1};
  std::array<double, 2> ratio{3.0 / 4, 4.0 / 3};
  double hflip = 0.5;
  double vflip = 0;
  double color_jitter = 0.4;
  std::string train_interpolation = "random";  ///< Empty: the model's.

  /// timm's "rrc", "rkrc" and "rkrr"; "pad", which shifts the picture by up to `crop_padding` pixels over
  /// black, as CIFAR recipes do; or "border", which fits the whole picture and pads it with the mean.
  std::string train_crop_mode = "rrc";
  int crop_padding = 4;
  double color_jitter_prob = 1;
  double grayscale_prob = 0;
  double gaussian_blur_prob = 0;

  /// One of timm's policies, such as "rand-m9-mstd0.5-inc1", or "fastai" for fastai's `aug_transforms`.
  std::string aa{};

  /// In place of `hflip`, a loader mirrors each picture in every other epoch.
  bool alternate_flips = false;
};

}  // namespace sculler
