#include "data/loader.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "data/batcher.h"
#include "io/http.h"

namespace sculler {
namespace {

/// A thread takes about this many pixels at a time: enough that tiny pictures do not queue at the lock.
constexpr int64_t kPixelsPerTurn = 200'000;

constexpr int kLeastBatchesAhead = 3;

/// How far ahead remote data is fetched.
constexpr int kSamplesFetchedAhead = 4096;

}  // namespace

struct Loader::Impl {
  /// A batch being filled. A thread keeps it alive while it works, so abandoning one needs no waiting.
  struct PendingBatch {
    std::shared_ptr<const Batcher::Epoch> epoch;
    int64_t number = 0;
    HostBatch batch{};
    int rows_taken = 0;
    int rows_done = 0;
    std::exception_ptr error{};

    int rows() const { return static_cast<int>(batch.indices.size()); }
  };

  Impl(Dataset dataset, LoaderOptions options) : batcher(std::move(dataset), std::move(options)) {
    const int count = batcher.options().threads;
    if (count < 0) refuse("`threads` must be 0 or more, but is {}", count);
    const int thread_count = std::max(count, 1);
    const Preprocessing& input = batcher.options().input;
    const int64_t by_size = kPixelsPerTurn / (int64_t{input.height} * input.width);
    rows_per_turn = std::max<int>(1, std::min<int64_t>(by_size, batcher.rows() / thread_count));
    batches_ahead = std::max(kLeastBatchesAhead, 2 * thread_count / batcher.rows());
    for (int i = 0; i < thread_count; ++i)
      threads.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    while (work_waits.wait(lock, stop, [&] { return first_untaken() != nullptr; }) &&
           !stop.stop_requested()) {
      const std::shared_ptr<PendingBatch> pending = first_untaken();
      const int first = pending->rows_taken;
      const int end = std::min(first + rows_per_turn, pending->rows());
      pending->rows_taken = end;

      lock.unlock();
      std::exception_ptr error;
      try {
        batcher.fill(*pending->epoch, pending->number, first, end, pending->batch);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();

      if (!pending->error) pending->error = error;
      pending->rows_done += end - first;
      if (is_settled(*pending)) batch_settled.notify_all();
    }
  }

  // These are called with the mutex held.

  bool is_settled(const PendingBatch& pending) const {
    return pending.error || pending.rows_done == pending.rows();
  }

  std::shared_ptr<PendingBatch> first_untaken() const {
    for (const std::shared_ptr<PendingBatch>& pending : queue) {
      if (pending->error) break;
      if (pending->rows_taken < pending->rows()) return pending;
    }
    return nullptr;
  }

  void top_up() {
    for (; std::ssize(queue) < batches_ahead && next_number < batcher.batches_per_epoch(); ++next_number) {
      queue.push_back(std::make_shared<PendingBatch>(
          PendingBatch{epoch, next_number, batcher.allocate(*epoch, next_number)}));
    }
    work_waits.notify_all();
  }

  // These are called by the loader's user, without the mutex.

  void fetch_ahead() {
    const int64_t end =
        std::min(next_number + 1 + kSamplesFetchedAhead / batcher.rows(), batcher.batches_per_epoch());
    batcher.prefetch(*epoch, std::exchange(first_unfetched, end), end);
  }

  void report_fetched() {
    if (!batcher.is_remote()) return;
    logging::info("Fetched {} of remote data in this {}", format_bytes(fetched_bytes() - fetched_at_start),
                  batcher.options().training ? "epoch" : "pass");
  }

  Batcher batcher;
  int rows_per_turn = 1;
  int batches_ahead = 1;
  int64_t first_unfetched = 0;
  int64_t fetched_at_start = 0;

  std::mutex mutex;
  std::condition_variable_any work_waits;
  std::condition_variable batch_settled;
  std::shared_ptr<const Batcher::Epoch> epoch;
  int64_t next_number = 0;
  std::deque<std::shared_ptr<PendingBatch>> queue;

  std::vector<std::jthread> threads;  // Last, so that they stop before anything else is destroyed.
};

Loader::Loader(Dataset dataset, LoaderOptions options)
    : impl_(std::make_unique<Impl>(std::move(dataset), std::move(options))) {}

Loader::Loader(Loader&&) noexcept = default;

Loader::~Loader() {
  if (!impl_) return;
  // All at once: the threads are joined one by one, and the others would work on meanwhile.
  for (std::jthread& thread : impl_->threads) thread.request_stop();
}

const Dataset& Loader::dataset() const { return impl_->batcher.dataset(); }

const LoaderOptions& Loader::options() const { return impl_->batcher.options(); }

int64_t Loader::batches_per_epoch() const { return impl_->batcher.batches_per_epoch(); }

std::vector<BadFile> Loader::bad_files() const { return impl_->batcher.bad_files(); }

void Loader::start(int epoch, int64_t first_batch) {
  if (first_batch < 0) refuse("an epoch cannot start at batch {}", first_batch);
  auto plan = std::make_shared<const Batcher::Epoch>(impl_->batcher.plan(epoch));
  impl_->first_unfetched = first_batch;
  impl_->fetched_at_start = fetched_bytes();
  std::unique_lock lock(impl_->mutex);
  impl_->queue.clear();
  impl_->epoch = std::move(plan);
  impl_->next_number = first_batch;
  impl_->top_up();
  lock.unlock();
  impl_->fetch_ahead();
}

std::optional<HostBatch> Loader::next() {
  std::unique_lock lock(impl_->mutex);
  if (!impl_->epoch) refuse("a Loader has no batches before start() is called");
  if (impl_->queue.empty()) return std::nullopt;
  const std::shared_ptr<Impl::PendingBatch> pending = impl_->queue.front();
  impl_->batch_settled.wait(lock, [&] { return impl_->is_settled(*pending); });
  if (pending->error) std::rethrow_exception(pending->error);
  impl_->queue.pop_front();
  impl_->top_up();
  const bool is_last = impl_->queue.empty();
  lock.unlock();
  is_last ? impl_->report_fetched() : impl_->fetch_ahead();
  return std::move(pending->batch);
}

}  // namespace sculler
