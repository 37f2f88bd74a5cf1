#pragma once

#include <string>
#include <vector>

namespace sculler {

/// How a picture becomes a model's input. It is stored with the weights; the fields mean what timm's do.
struct Preprocessing {
  int height = 224;
  int width = 224;
  int channels = 3;                       ///< 1 or 3
  double crop_pct = 0.875;                ///< The share of the resized picture that evaluation keeps.
  std::string interpolation = "bicubic";  ///< or "bilinear"
  std::string crop_mode = "center";

  /// One value, or one for each channel, of pixels in [0, 1].
  std::vector<double> mean{0.485, 0.456, 0.406};

  std::vector<double> std{0.229, 0.224, 0.225};
  bool exif = false;  ///< Whether to turn a photo upright by its EXIF orientation.

  /// A grey level or R, G, B to show through transparency. Empty: drop alpha.
  std::vector<int> background{};

  /// The level that becomes white in a picture of 16 bits or of floats: 4095 for a camera of 12 bits. With 0
  /// they are read as Pillow reads them: plain grey is clipped at 255, and the others keep their high byte.
  int white_level = 65535;

  bool operator==(const Preprocessing&) const = default;
};

}  // namespace sculler
