#include "train/economy.h"

#include <fmt/format.h>

#include "sculler/train/batch_plan.h"

namespace sculler {

std::optional<Economy> economized(const Economy& now, const Estimate& needs, int64_t capacity) {
  const BatchLayout& layout = now.layout;
  const bool is_known = capacity > 0 && needs.temporary_bytes > 0;
  const int64_t state = needs.memory_bytes - needs.temporary_bytes;
  const bool can_shard = layout.devices > 1 && !now.shard_weights;
  if (can_shard && (layout.device_batch == 1 || (is_known && state > capacity / 2)))
    return Economy{layout, true};
  if (layout.device_batch == 1 || (is_known && state >= capacity)) return std::nullopt;

  // Not all temporaries shrink with the batch, so some room is left.
  constexpr double kShareOfRoom = 0.9;
  const double room = is_known ? kShareOfRoom * (capacity - state) / needs.temporary_bytes : 1;
  const int most = std::max(1, static_cast<int>(layout.device_batch * (room < 1 ? room : 0.5)));
  BatchLayout smaller =
      plan_batches({.batch_size = most, .global_batch_size = layout.samples()}, layout.devices, std::nullopt)
          .layout;
  smaller.global_batch = layout.global_batch;
  return Economy{smaller, now.shard_weights};
}

std::string options_for(const Economy& wanted, const Economy& now) {
  std::vector<std::string> options;
  if (wanted.shard_weights != now.shard_weights) options.emplace_back("`shard_weights`");
  if (wanted.layout.device_batch != now.layout.device_batch) {
    options.push_back(fmt::format("`batch_size` {}", wanted.layout.device_batch));
    // A global batch decides the accumulation by itself.
    if (now.layout.global_batch == 0)
      options.push_back(fmt::format("`grad_accum_steps` {}", wanted.layout.micro_batches));
  }
  return fmt::format("{}", fmt::join(options, " "));
}

}  // namespace sculler
