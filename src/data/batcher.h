#pragma once

#include <vector>

#include "data/bad_files.h"
#include "data/loader.h"
#include "data/picture_cache.h"
#include "data/ring.h"

namespace sculler {

/// Says what each row of each batch holds. The Loader only decides when, and on which thread, it is filled.
class Batcher {
 public:
  /// What every batch of an epoch follows from.
  struct Epoch {
    struct Slot {
      int form;       ///< Which of the sizes it has.
      int64_t first;  ///< Its first position in the epoch. Past the end of `order`, that begins again.
      int positions;
    };

    int number;
    std::vector<int64_t> order;
    std::vector<Slot> slots;  ///< One for each batch.
    Random random;
  };

  Batcher(Dataset dataset, LoaderOptions options);

  const Dataset& dataset() const { return dataset_; }
  const LoaderOptions& options() const { return options_; }
  int64_t batches_per_epoch() const;
  std::vector<BadFile> bad_files() const { return bad_files_.list(); }

  bool is_remote() const { return dataset_.prefetch != nullptr; }

  /// This host's rows in a batch of the usual layout.
  int rows() const;

  Epoch plan(int epoch) const;

  /// Tells remote data which samples this host needs for the batches from `first` to before `end`.
  void prefetch(const Epoch& epoch, int64_t first, int64_t end) const;

  /// A batch whose rows are yet to be filled.
  HostBatch allocate(const Epoch& epoch, int64_t number);

  /// Fills the rows from `first` to before `end`. Threads may fill different rows at once.
  void fill(const Epoch& epoch, int64_t number, int first, int end, HostBatch& batch);

 private:
  /// What the batches of one size share.
  struct Form {
    BatchLayout layout;
    Dims picture;
    std::vector<Transform> transforms;  ///< One; or for alternating flips, a plain and a mirroring one.
    Ring images;
  };

  std::vector<Form> forms() const;
  int rows_in(const BatchLayout& layout) const;

  /// The position in its update that one of this host's rows stands for.
  int position_of(const BatchLayout& layout, int row) const;

  /// Draws the sample at a position, or in training a stand-in for a bad one. Returns which, or -1 for none.
  int64_t draw(const Epoch& epoch, const Form& form, int64_t position, std::span<uint8_t> out);

  void fill_fields(int64_t index, int row, HostBatch& batch) const;

  Dataset dataset_;
  LoaderOptions options_;
  std::vector<int> devices_;
  std::vector<Form> forms_;
  PictureCache pictures_;
  BadFiles bad_files_;
  Arrays fields_;  ///< The first sample's, for their shapes.
};

}  // namespace sculler
