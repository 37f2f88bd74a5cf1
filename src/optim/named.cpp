#include "sculler/optim/named.h"

#include <cmath>
#include <map>

#include "base/errors.h"
#include "base/text.h"
#include "graph/primitives.h"
#include "nn/groups.h"
#include "optim/stages.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

// The options, as the optimizers below read them.
struct Settings {
  const OptimizerOptions& options;
  Filter decayed;

  AdamW adam(double beta2, double eps) const {
    const std::vector<double>& betas = options.opt_betas;
    return {betas.empty() ? 0.9 : betas[0], betas.empty() ? beta2 : betas[1], options.opt_eps.value_or(eps)};
  }

  // Before the direction is found it is an L2 penalty, and after that it is decoupled.
  Optimizer decay() const { return only(decayed, add_weight_decay(options.weight_decay)); }

  // timm adapts the rate only of what it decays.
  Optimizer where_decayed(Optimizer stage) const {
    return options.weight_decay == 0 ? chain({}) : only(decayed, std::move(stage));
  }
};

Tensor norm_of(const Tensor& x) { return sqrt(graph::squared_norm({x})); }

Optimizer with_momentum(const Settings& s, bool nesterov) {
  return chain(
      {s.decay(), add_momentum(s.options.momentum, s.options.nesterov.value_or(nesterov)), scale_by_lr()});
}

Optimizer sgdw(const Settings& s) {
  return chain(
      {add_momentum(s.options.momentum, s.options.nesterov.value_or(true)), s.decay(), scale_by_lr()});
}

Optimizer adam(const Settings& s) {
  return chain({s.decay(), scale_by_adam(s.adam(0.999, 1e-8)), scale_by_lr()});
}

Optimizer decoupled_adam(const Settings& s, bool nesterov) {
  return chain({scale_by_adam(s.adam(0.999, 1e-8), nesterov), s.decay(), scale_by_lr()});
}

Optimizer lamb(const Settings& s) {
  const Optimizer trust = for_each_update([](const Scope& /*s*/, Name /*name*/, Tensor update, Tensor param) {
    const Tensor weight_norm = norm_of(param);
    const Tensor update_norm = norm_of(update);
    return update * where(minimum(weight_norm, update_norm) > 0, weight_norm / update_norm, 1);
  });
  const double limit = s.options.max_grad_norm;
  return chain({limit > 0 ? clip_by_global_norm(limit) : chain({}), scale_by_adam(s.adam(0.999, 1e-6)),
                s.decay(), s.where_decayed(trust), scale_by_lr()});
}

Optimizer lars(const Settings& s) {
  const Optimizer trust =
      for_each_update([coefficient = s.options.trust_coeff, decay = s.options.weight_decay,
                       eps = s.options.opt_eps.value_or(1e-8)](const Scope& /*s*/, Name /*name*/,
                                                               Tensor gradient, Tensor param) {
        const Tensor weight_norm = norm_of(param);
        const Tensor gradient_norm = norm_of(gradient);
        const Tensor ratio = coefficient * weight_norm / (gradient_norm + decay * weight_norm + eps);
        return (gradient + decay * param) * where(minimum(weight_norm, gradient_norm) > 0, ratio, 1);
      });
  return chain({s.where_decayed(trust), add_momentum(s.options.momentum, s.options.nesterov.value_or(false)),
                scale_by_lr()});
}

Optimizer lion(const Settings& s) {
  const Optimizer direction = for_each_update(
      [betas = s.adam(0.99, 0)](const Scope& scope, Name name, Tensor gradient, Tensor /*param*/) {
        const Scope slots = scope / "exp_avg";
        const Tensor average = slots.state(name, gradient.dims(), constant(0));
        slots.update(name, betas.beta2 * average + (1 - betas.beta2) * gradient);
        return sign(betas.beta1 * average + (1 - betas.beta1) * gradient);
      });
  return chain({direction, s.decay(), scale_by_lr()});
}

// As in TensorFlow: the mean square starts at 1, epsilon is under the root, and the rate goes into the
// momentum.
Optimizer rmsproptf(const Settings& s) {
  const Optimizer direction =
      for_each_update([alpha = s.options.alpha, eps = s.options.opt_eps.value_or(1e-10)](
                          const Scope& scope, Name name, Tensor gradient, Tensor /*param*/) {
        const Tensor mean_square =
            moving_average(scope / "square_avg", name, gradient * gradient, alpha, /*start=*/1);
        return scope.scalar("lr") * gradient / sqrt(mean_square + eps);
      });
  const Optimizer descend = for_each_update(
      [](const Scope& /*s*/, Name /*name*/, Tensor update, Tensor /*param*/) { return -update; });
  return chain({s.decay(), direction, add_momentum(s.options.momentum, false), descend});
}

Optimizer adafactor(const Settings& s) {
  return chain({scale_by_adafactor(s.options.opt_eps.value_or(1e-30)), s.decay(), scale_by_lr()});
}

Optimizer muon(const Settings& s) {
  const AdamW others = s.adam(0.95, 1e-7);
  return chain({only(suits_muon, scale_by_muon(s.options.momentum, others.eps)),
                only(std::not_fn(suits_muon), scale_by_adam(others)), s.decay(), scale_by_lr()});
}

struct Row {
  std::function<Optimizer(const Settings&)> create;
  OptimizerTraits traits;
};

const Dict<Row>& optimizers() {
  const OptimizerTraits sgds{.reads = {"momentum", "nesterov"}, .steps_as_sgd = true};
  const auto adams = [](std::vector<std::string> reads, double rate, bool decouples_decay) {
    return OptimizerTraits{
        .reads = std::move(reads), .rate = rate, .scales_by_root = true, .decouples_decay = decouples_decay};
  };
  const std::vector<std::string> moments{"opt_betas", "opt_eps"};
  static const Dict<Row> all{
      {"sgd", {[](const Settings& s) { return with_momentum(s, /*nesterov=*/true); }, sgds}},
      {"nesterov", {[](const Settings& s) { return with_momentum(s, /*nesterov=*/true); }, sgds}},
      {"momentum", {[](const Settings& s) { return with_momentum(s, /*nesterov=*/false); }, sgds}},
      {"sgdw", {sgdw, sgds}},
      {"adam", {adam, adams(moments, 1, false)}},
      {"adamw",
       {[](const Settings& s) { return decoupled_adam(s, /*nesterov=*/false); }, adams(moments, 1, true)}},
      {"nadamw",
       {[](const Settings& s) { return decoupled_adam(s, /*nesterov=*/true); }, adams(moments, 1, true)}},
      {"lamb", {lamb, adams({"opt_betas", "opt_eps", "max_grad_norm"}, 5, true)}},
      {"lars",
       {lars,
        {.reads = {"momentum", "nesterov", "opt_eps", "trust_coeff"}, .steps_as_sgd = true, .rate = 10}}},
      {"lion", {lion, {.reads = {"opt_betas"}, .rate = 0.2, .decouples_decay = true}}},
      {"rmsproptf", {rmsproptf, {.reads = {"momentum", "opt_eps", "alpha"}, .rate = 0.25}}},
      {"adafactor", {adafactor, adams({"opt_eps"}, 5, true)}},
      {"muon", {muon, {.reads = {"momentum", "opt_betas", "opt_eps"}, .decouples_decay = true}}},
  };
  return all;
}

// The norm of each output unit, or of the whole of a vector.
Tensor unit_norms(const Tensor& x) {
  if (x.rank() < 2) return norm_of(x);
  Dims per_unit(x.rank(), 1);
  per_unit[0] = x.dim(0);
  return reshape(sqrt(sum(x * x, graph::axes_except(x.rank(), {0}))), per_unit);
}

// Brock et al.'s adaptive clipping. timm spares the last two parameters, which are the classifier's.
Optimizer clip_by_unit_norm(double limit) {
  return [limit](Scope /*s*/, Tensors gradients, const Tensors& params) {
    const std::vector<std::string> names = gradients.names();
    for (size_t i = 0; i + 2 < names.size(); ++i) {
      const Tensor most = limit * maximum(unit_norms(params[names[i]]), 1e-3);
      const Tensor norms = unit_norms(gradients[names[i]]);
      gradients.set(names[i], gradients[names[i]] * where(norms < most, 1, most / maximum(norms, 1e-6)));
    }
    return gradients;
  };
}

Optimizer clipping(const OptimizerOptions& options) {
  const std::string& mode = options.clip_mode;
  if (mode != "norm" && mode != "value" && mode != "agc")
    refuse("`clip_mode` is {}; it takes norm, value or agc", mode);
  if (!options.clip_grad) return chain({});
  const double limit = *options.clip_grad;
  if (limit <= 0) refuse("`clip_grad` is {}; it must be positive", limit);
  if (mode == "norm") return clip_by_global_norm(limit);
  if (mode == "agc") return clip_by_unit_norm(limit);
  return for_each_update([limit](const Scope& /*s*/, Name /*name*/, Tensor gradient, Tensor /*param*/) {
    return clamp(gradient, -limit, limit);
  });
}

// The factor on a parameter's learning rate, which is 0 if it is frozen.
double layer_scale(Name name, const OptimizerOptions& options, const ModelInfo& model) {
  const int layers_to_head = static_cast<int>(model.groups.size()) - 1 - group_of(name, model.groups);
  const double scale =
      std::max(options.layer_decay_min_scale, std::pow(*options.layer_decay, layers_to_head));
  return scale < options.layer_decay_no_opt_scale.value_or(0) ? 0 : scale;
}

// Every optimizer's update is proportional to the rate. A frozen parameter gets none, and counts in no norm.
Optimizer with_layer_decay(const Optimizer& optimizer, const OptimizerOptions& options,
                           const ModelInfo& model) {
  if (*options.layer_decay <= 0) refuse("`layer_decay` is {}; it must be positive", *options.layer_decay);
  if (model.groups.empty()) refuse("this model does not list its layers; leave out `layer_decay`");
  return [=](Scope s, const Tensors& gradients, const Tensors& params) {
    Tensors trained;
    for (const auto& [name, gradient] : gradients) {
      if (layer_scale(name, options, model) > 0) trained.set(name, gradient);
    }
    Tensors updates;
    for (const auto& [name, update] : optimizer(s, trained, params))
      updates.set(name, update * layer_scale(name, options, model));
    return updates;
  };
}

Optimizer with_head_scale(const Optimizer& optimizer, double scale, const ModelInfo& model) {
  if (!(scale >= 0)) refuse("`head_lr_scale` is {}; it cannot be negative", scale);
  const Filter is_of_head = [model](Name name, Tensor /*param*/) {
    return classifier_with(name, model).has_value();
  };
  return chain(
      {optimizer, only(is_of_head, for_each_update([scale](const Scope& /*s*/, Name /*name*/, Tensor update,
                                                           Tensor /*param*/) { return update * scale; }))});
}

bool is_decayed(Name name, size_t rank, const OptimizerOptions& options, const ModelInfo& model) {
  if (!options.filter_bias_and_bn && !options.layer_decay) return true;
  const auto spares = [&](const std::string& start) { return name.starts_with(start); };
  return rank > 1 && !name.ends_with(".bias") && std::ranges::none_of(model.no_weight_decay, spares);
}

void check(const OptimizerOptions& options) {
  if (!optimizers().contains(options.opt)) {
    refuse("`opt` is {}; it takes {}", options.opt, abridged(optimizers().names(), optimizers().size()));
  }
  if (options.momentum < 0 || options.weight_decay < 0 || options.opt_eps.value_or(0) < 0) {
    refuse("`momentum`, `weight_decay` and `opt_eps` cannot be negative");
  }
  const std::vector<double>& betas = options.opt_betas;
  if (!betas.empty() && (betas.size() != 2 || std::ranges::min(betas) < 0 || std::ranges::max(betas) >= 1)) {
    refuse("`opt_betas` takes two numbers from 0 to below 1, such as 0.9 0.999");
  }
}

}  // namespace

Dict<OptimizerTraits> optimizer_traits() {
  Dict<OptimizerTraits> all;
  for (const auto& [name, row] : optimizers()) all.set(name, row.traits);
  return all;
}

Optimizer create_optimizer(const OptimizerOptions& options, const ModelInfo& model) {
  check(options);
  const Filter decayed = [=](Name name, Tensor param) {
    return is_decayed(name, param.rank(), options, model);
  };
  Optimizer optimizer = chain({clipping(options), optimizers()[options.opt].create({options, decayed})});
  if (options.head_lr_scale != 1) optimizer = with_head_scale(optimizer, options.head_lr_scale, model);
  return options.layer_decay ? with_layer_decay(optimizer, options, model) : optimizer;
}

std::vector<std::string> timm_parameter_order(const Dict<Dims>& parameters, bool has_groups,
                                              const OptimizerOptions& options, const ModelInfo& model) {
  if (!has_groups) return parameters.names();
  // Layers' groups come as they are first met. Without those, what is spared weight decay comes first.
  using Group = std::pair<int, bool>;
  std::vector<Group> groups;
  if (!options.layer_decay) groups.emplace_back(0, false);
  std::map<Group, std::vector<std::string>> members;
  for (const auto& [name, dims] : parameters) {
    if (options.layer_decay && layer_scale(name, options, model) == 0) continue;
    const Group group{options.layer_decay ? group_of(name, model.groups) : 0,
                      is_decayed(name, dims.size(), options, model)};
    if (std::ranges::count(groups, group) == 0) groups.push_back(group);
    members[group].push_back(name);
  }
  std::vector<std::string> order;
  for (const Group& group : groups) order.insert(order.end(), members[group].begin(), members[group].end());
  return order;
}

}  // namespace sculler
