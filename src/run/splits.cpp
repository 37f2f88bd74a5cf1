#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "data/data.h"
#include "data/folds.h"
#include "data/identity.h"
#include "data/names.h"
#include "run/unseen.h"

namespace sculler {
namespace {

// The split that validates, or "" if a share of the training split is to.
std::string validation_split(const SplitOptions& splits, const Data& data) {
  const std::string& wanted = splits.val_split;
  const bool is_named = find_split(std::vector{SplitOptions().val_split}, wanted).empty();
  if (is_named && !data.has_splits() && wanted != splits.train_split)
    refuse("`val_split` is {}, and the data has no splits; leave it out, and a share is held out", wanted);
  if (!data.has_splits()) return "";
  if (is_named) choose_split(data, wanted, "`val_split`");
  const std::string found = find_split(data, wanted);
  return found == find_split(data, splits.train_split) ? "" : found;
}

void expect_groups_apart(const HeldOut& parts, const std::string& split) {
  std::set<std::string> groups;
  for (int64_t index = 0; index < parts.train.size; ++index) groups.insert(parts.train.group(index));
  for (int64_t index = 0; parts.validation.group && index < parts.validation.size; ++index) {
    if (!groups.contains(parts.validation.group(index))) continue;
    refuse(
        "the group '{}' is both in training and in the split '{}'; move it to one side, or leave out "
        "`group_column`",
        parts.validation.group(index), split);
  }
}

// Makes a fraction that was asked for take the place of a test split or an unlabelled one.
void heed_fraction(const Data& data, SplitOptions& options, bool is_resumed) {
  const std::string& train_split = options.train_split;
  std::string& val_split = options.val_split;
  const bool is_asked = options.insists_on_fraction;
  if (val_split.empty()) return;
  const std::string split = validation_split(options, data);
  const std::string unlabelled = find_split(data.unlabelled.names(), val_split);
  const bool is_meant_to_validate = !unlabelled.empty() && kind_of_split(unlabelled) == SplitKind::validation;
  if (split.empty() && is_meant_to_validate && !is_asked && !is_resumed) {
    refuse(
        "the split '{}' has no labels; pass `labels` FILE, or `val_split` {} to hold out a share of the "
        "training split",
        unlabelled, train_split);
  }
  if (!is_asked || (split.empty() && !is_meant_to_validate)) return;
  if (!split.empty() &&
      (kind_of_split(split) != SplitKind::test || kind_of_split(val_split) == SplitKind::test)) {
    refuse(
        "the split '{}' validates, so `val_fraction` would do nothing; leave it out, or add `val_split` {}",
        split, train_split);
  }
  val_split = train_split;
}

TrainingData split_at_fold(const Data& data, const SplitOptions& options, uint64_t seed, const Sieve& sieve) {
  const int count = *options.folds;
  const int fold = options.fold.value_or(0);
  const Dataset whole = choose_split(data, options.train_split, "`train_split`");
  const std::vector<int> folds = folds_of(whole, originals_of(whole, sieve.threads), count, seed);
  if (const auto filled = std::ssize(std::set(folds.begin(), folds.end())); filled < count)
    refuse("`folds` is {}, and the data has pictures or groups for only {}; lower it", count, filled);
  std::vector<int64_t> learnt;
  std::vector<int64_t> held;
  for (int64_t index = 0; index < whole.size; ++index)
    (folds[index] == fold ? held : learnt).push_back(index);
  logging::info("Fold {} of {} holds out {} of the {} images, with seed {}.{}", fold, count, held.size(),
                whole.size, seed, data.splits.size() > 1 ? " Only the training split is used." : "");
  const std::vector<bool> taught = taught_by_other_folds(whole, folds);
  if (const auto alone = std::ranges::count_if(held, [&](int64_t index) { return !taught[index]; });
      alone > 0)
    logging::warn("{} of them have a class that no other fold has, so it cannot be learnt", alone);

  const Dataset validation = sieve.unseen(subset(whole, held));
  if (validation.size == 0)
    refuse(
        "these weights were trained on every picture of fold {}; start from weights that have not seen the "
        "data",
        fold);
  const int64_t seen = std::ssize(held) - validation.size;
  if (seen > 0) logging::info("{} of them are left out, because the model has been trained on them.", seen);
  return {subset(whole, learnt), validation, options.val_split, std::nullopt, seen};
}

}  // namespace

void SplitOptions::check_folds() const {
  constexpr int kMostFolds = 1000;
  if (fold && !folds)
    refuse("`fold` is one of `folds`; give that too, or for a label file's folds `val_fold`");
  if (!folds) return;
  if (*folds < 2 || *folds > kMostFolds) refuse("`folds` is {}; it takes 2 to {}", *folds, kMostFolds);
  if (fold && (*fold < 0 || *fold >= *folds)) refuse("`fold` is {}; it takes 0 to {}", *fold, *folds - 1);
  if (val_split != SplitOptions().val_split || insists_on_fraction)
    refuse("with `folds`, each fold validates in turn; leave out `val_split` and `val_fraction`");
}

bool SplitOptions::trains_on(const std::string& split) const {
  return NameIndex({train_split}).find(split) ||
         (kind_of_split(split) == kind_of_split(train_split) && kind_of_split(split) != SplitKind::other);
}

TrainingData split_for_training(const Data& data, SplitOptions options, HoldOutRule rule, const Sieve& sieve,
                                bool is_resumed) {
  options.check_folds();
  if (options.folds) return split_at_fold(data, options, rule.seed, sieve);
  heed_fraction(data, options, is_resumed);
  if (options.val_fraction <= 0 || options.val_fraction >= 1) {
    refuse("`val_fraction` is {}; it must be between 0 and 1. For no validation, pass `val_split` ''",
           options.val_fraction);
  }
  const Dataset whole = choose_split(data, options.train_split, "`train_split`");
  if (options.val_split.empty()) return {whole};

  HeldOut parts{whole};
  const std::string split = validation_split(options, data);
  if (split.empty()) {
    rule.fingerprint = fingerprint(whole);
    parts = held_out_by(rule, whole);
    if (const std::optional<HeldOut> other = sieve.hold_out_unseen(whole, parts.validation)) {
      parts = *other;
      rule.fingerprint.clear();
    }
    logging::info("{} of the {} images are held out for validation, with seed {}.", parts.validation.size,
                  whole.size, rule.seed);
  } else {
    parts.validation = sieve.unseen(data.splits[split]);
    if (kind_of_split(split) == SplitKind::test) {
      logging::info(
          "The split '{}' chooses the best epoch, which flatters its score; with `val_fraction`, a share of "
          "the training split does.",
          split);
    }
  }
  const int64_t before = split.empty() ? parts.validation.size : data.splits[split].size;
  if (!split.empty() || rule.by_names) parts.validation = sieve.without_copies(parts.validation, parts.train);
  if (whole.group && !split.empty()) expect_groups_apart(parts, split);
  if (parts.validation.size == 0) {
    refuse(
        "every validation picture is one that the model is, or has been, trained on; give it other pictures, "
        "or "
        "pass `val_split` ''");
  }
  const int64_t repeats = before - parts.validation.size;
  if (repeats > 0)
    logging::info("{} of the {} validation pictures are left out, because the model is trained on them too.",
                  repeats, before);
  return {parts.train, parts.validation, options.val_split,
          split.empty() ? std::optional(rule) : std::nullopt, repeats};
}

}  // namespace sculler
