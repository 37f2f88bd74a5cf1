#pragma once

#include "models/families.h"
#include "models/parts.h"

// The network of inverted residual blocks, of which the EfficientNets and the MobileNets are settings.
namespace sculler::mobile {

enum Kind {
  convolution,  ///< One, with its norm and activation.
  separable,    ///< Depthwise, then pointwise.
  inverted,     ///< A pointwise expansion before those.
  fused,        ///< One full convolution in place of the expansion and the depthwise one.
  universal,  ///< An inverted one that may have a depthwise convolution before, and may lack the one within.
  multi_query,  ///< Attention, whose heads share one key and one value.
};

/// A run of like blocks. Only a stage's first block has the stride.
struct Blocks {
  Kind kind = inverted;
  int count = 1;
  int kernel = 3;
  int stride = 1;
  double expansion = 1;
  int64_t channels = 0;
  bool squeeze = false;
  Activation activation = nullptr;  ///< If not the network's.

  int first_kernel = 0;  ///< Of a universal block. Here and in `kernel`, 0 is none.

  // Of attention.
  int heads = 0;
  int64_t head_width = 0;
  int key_stride = 1;
};

using Stage = std::vector<Blocks>;

struct Network {
  int64_t stem = 32;
  std::vector<Stage> stages{};
  int64_t head = 1280;
  Activation activation = silu;

  /// With MobileNetV3's squeeze and excitation, and its head, which pools before the last convolution.
  bool v3 = false;

  /// With a norm in that head, and no shortcut around a lone convolution.
  bool v4 = false;

  double layer_scale = 0;  ///< The first scale of universal blocks and attention, or 0 for none.

  /// With TensorFlow's padding, whose odd pixel goes after the picture.
  bool tensorflow = false;

  Norm norm{};
};

struct Scaling {
  double width = 1;
  double depth = 1;
  bool fixed_ends = false;  ///< The stem and head keep their widths, and the outer stages their depths.
  double least = 0.9;       ///< See round_channels.
};

Network scaled(Network network, const Scaling& scaling);

/// The variant whose name begins with "tf_".
Network tf(Network network);

Architecture build(const Network& network);

}  // namespace sculler::mobile
