#include "cli/options/options.h"

namespace sculler::cli {

void declare_input(Flags& flags, InputOptions& input) {
  flags.group("Preprocessing (by default, the model's own)");
  flags.add("--img-size", &input.img_size, "The input's height and width",
            {.is = kCommon, .sets = "height width size", .yields_to = "--input-size"});
  flags.add("--in-chans", &input.in_chans, "1 for grey, 3 for colour",
            {.sets = "channels", .yields_to = "--input-size"});
  flags.add("--input-size", &input.input_size, "Channels, height and width, in place of the two flags above");
  flags.add("--crop-pct", &input.crop_pct, "The share of the resized picture that evaluation keeps");
  flags.add("--crop-mode", &input.crop_mode,
            "How evaluation fits a picture: center, center_floor, squash or border");
  flags.add("--interpolation", &input.interpolation, "bicubic or bilinear");
  flags.add("--mean", &input.mean, "Subtracted from pixels in [0, 1]");
  flags.add("--std", &input.std, "What they are then divided by");
  flags.add("--exif", &input.exif, "Turn photos upright by their EXIF orientation");
  flags.add("--background", &input.background,
            "A grey level, or R G B, from 0 to 255, to show through transparency");
  flags.add("--white-level", &input.white_level,
            "The level of 16-bit or float pictures that is white [the model's, or the data's]");
}

void declare_augmentation(Flags& flags, TrainOptions& options) {
  Augmentation& augmentation = options.augmentation;
  BatchAugmentation& mixing = options.mixing;
  const auto without_mixing = [&] { return mixes(mixing) ? "" : "without --mixup or --cutmix"; };
  flags.group("Augmentation", kOfUpdates);
  flags.add("--no-aug", &augmentation.no_aug, "Only resize to the input's size");
  flags.add(
      "--train-crop-mode", &augmentation.train_crop_mode,
      "rrc (a random box), rkrc or rkrr (keep the shape), pad (shift over black) or border (fit it all)",
      {.yields_to = "--no-aug"});
  flags.add("--crop-padding", &augmentation.crop_padding,
            "How many pixels the crop mode pad shifts by, at most", {.needs = "--train-crop-mode pad"});
  flags.add("--scale", &augmentation.scale, "The range of a crop's share of the picture's area",
            {.needs = "--train-crop-mode rrc rkrc rkrr", .yields_to = "--no-aug"});
  flags.add("--ratio", &augmentation.ratio, "The range of its aspect ratio",
            {.needs = "--train-crop-mode rrc rkrc rkrr", .yields_to = "--no-aug"});
  flags.add("--hflip", &augmentation.hflip, "The chance of a mirror image", {.yields_to = "--no-aug"});
  flags.add("--alternate-flips", &augmentation.alternate_flips,
            "In place of --hflip, mirror each picture in every other epoch", {.yields_to = "--no-aug"});
  flags.add("--vflip", &augmentation.vflip, "The chance of an upside-down one", {.yields_to = "--no-aug"});
  flags.add("--color-jitter", &augmentation.color_jitter, "How far brightness, contrast and saturation vary",
            {.yields_to = "--no-aug"});
  flags.add("--color-jitter-prob", &augmentation.color_jitter_prob, "The chance that they vary at all",
            {.yields_to = "--no-aug"});
  flags.add("--grayscale-prob", &augmentation.grayscale_prob, "The chance of a grey picture",
            {.yields_to = "--no-aug"});
  flags.add("--gaussian-blur-prob", &augmentation.gaussian_blur_prob, "The chance of a blurred one",
            {.yields_to = "--no-aug"});
  flags.add("--aa", &augmentation.aa,
            "A policy in place of colour jitter: rand-m9-mstd0.5-inc1, original, v0, 3a, augmix, fastai, ...",
            {.is = kCommon, .yields_to = "--no-aug"});
  flags.add("--train-interpolation", &augmentation.train_interpolation,
            "bicubic, bilinear, or random for either");
  flags.add("--aug-repeats", &options.aug_repeats,
            "Show each picture this many times in a batch, and so fewer in an epoch", {.sets = "repeats"});

  SizeSchedule& sizes = options.sizes;
  const std::string progressive = "--train-size-schedule progressive";
  flags.group("Several sizes", kOfUpdates);
  flags.add("--train-img-sizes", &sizes.train_img_sizes,
            "Each update draws one of these sizes; validation keeps --img-size");
  flags.add("--train-batch-sizes", &sizes.train_batch_sizes, "On each device, for each size, in place of -b");
  flags.add("--train-size-probs", &sizes.train_size_probs, "The weight of each size in the draw [equal]");
  flags.add("--train-size-schedule", &sizes.train_size_schedule,
            "constant; or progressive, which moves from the first size to the last");
  flags.add("--train-size-schedule-spread", &sizes.train_size_schedule_spread,
            "How many places in the list a draw strays from the epoch's size, as a deviation",
            {.needs = progressive});
  flags.add("--train-size-random-mix", &sizes.train_size_random_mix,
            "The share of updates that take any size alike", {.needs = progressive});

  flags.group("Augmentation", kOfStep | kOfUpdates);
  flags.add("--mixup", &mixing.mixup, "Mixup's alpha; 0 is off", {kCommon});
  flags.add("--cutmix", &mixing.cutmix, "CutMix's alpha; 0 is off");
  flags.add("--cutmix-minmax", &mixing.cutmix_minmax,
            "The range of a CutMix box's sides, in place of the alpha");
  flags.add("--mixup-prob", &mixing.mixup_prob, "The chance of mixing");
  flags.add("--mixup-switch-prob", &mixing.mixup_switch_prob, "The chance of CutMix when both are on",
            {.idle = without_mixing});
  flags.add("--mixup-mode", &mixing.mixup_mode, "What shares a draw: batch, pair or elem",
            {.idle = without_mixing});
  flags.add("--mixup-off-epoch", &mixing.mixup_off_epoch, "The epoch from which nothing is mixed; 0 is never",
            {.idle = without_mixing});
  flags.add("--reprob", &mixing.reprob, "The chance of random erasing");
  flags.add("--remode", &mixing.remode, "What fills an erased box: pixel, rand or const",
            {.needs = "--reprob"});
  flags.add("--recount", &mixing.recount, "The most boxes to erase", {.needs = "--reprob"});
  flags.add("--resplit", &mixing.resplit, "Spare the clean view, or else half of each batch",
            {.needs = "--reprob"});
}

}  // namespace sculler::cli
