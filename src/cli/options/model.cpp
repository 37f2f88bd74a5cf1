#include <fmt/format.h>

#include "cli/options/options.h"
#include "sculler/tasks/tasks.h"

namespace sculler::cli {

void declare_shape(Flags& flags, ShapeOptions& shape) {
  flags.add("--num-classes", &shape.num_classes,
            "The classifier's size [the data's classes, or as in the weights]");
  flags.add("--gp", &shape.gp, "The pooling before the classifier: avg, max, avgmax, catavgmax, token or map",
            {.sets = "global_pool"});
  flags.add("--head", &shape.head,
            "timm, which timm can load; or fastai, or fastai-avg, which pools only the means");
  flags.add("--model-kwargs", &shape.model_kwargs,
            "Such as img_size, patch_size, init_values or ls_init_value");
  flags.add("--bn-eps", &shape.bn_eps, "Batch norm's epsilon, in EfficientNet and MobileNet");
  flags.add("--bn-momentum", &shape.bn_momentum, "Its momentum, likewise");
}

void declare_start(Flags& flags, TrainFlags& options) {
  StartOptions& start = options.model;
  const auto to_a_kept_head = [&] {
    return start.initial_checkpoint.empty() ? "" : "to a classifier that is kept";
  };
  flags.group("Model");
  flags.add("--model", &start.model,
            "A name in timm, hf-hub:REPOSITORY, or local-dir:FOLDER, which may be imported [the "
            "checkpoint's, or resnet50]",
            {kCommon});
  flags.add("--pretrained", &start.pretrained, "Start from the model's published weights", {kCommon});
  flags.add("--pretrained-path", &start.pretrained_path,
            "Start from this file or folder, with a new classifier");
  flags.add("--initial-checkpoint", &start.initial_checkpoint, "Start from exactly these weights", {kCommon});
  flags.add("--task", &options.task,
            fmt::format("{} [by the labels and the model]", fmt::join(task_names(), ", ")), {kCommon});
  flags.group("Model", kOfStep);
  declare_shape(flags, start.shape);
  flags.add("--drop", &start.drop, "The rate of dropout before the classifier");
  flags.add("--drop-path", &start.drop_path, "The rate at which the last residual branch is dropped");
  flags.add("--head-init-scale", &start.head_init_scale, "Multiplies the classifier's first weights",
            {.idle = to_a_kept_head});
  flags.add("--head-init-bias", &start.head_init_bias, "The first value of its biases",
            {.idle = to_a_kept_head});
  flags.add("--fit-head", &start.fit_head,
            "Fit a new classifier to the frozen body's features before the first epoch");
  flags.group("Model", kOfStep | kOfUpdates);
  flags.add("--patch-drop", &start.patch_drop,
            "The share of its patches that a vision transformer leaves out in training",
            {.sets = "patch_drop_rate"});
  flags.add("--freeze-bn", &start.freeze_bn,
            "Keep batch norm's pretrained statistics, and normalise by them in training too");
  flags.add("--lora", &start.lora,
            "Train only the norms, the classifier and a change of this rank to each linear layer");
}

}  // namespace sculler::cli
