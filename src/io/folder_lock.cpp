#include "io/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <condition_variable>
#include <random>
#include <thread>

#include "base/errors.h"
#include "base/log.h"
#include "io/remote/service.h"
#include "io/storage.h"

namespace sculler {
namespace {

// Cloud Storage allows one write to an object in a second.
constexpr std::chrono::seconds kLeaseRenewal(2);
constexpr int kLeaseLapseSeconds = 8;

[[noreturn]] void refuse_held(const std::string& folder) {
  refuse("another run is writing to {}; stop it, or choose another `experiment`", folder);
}

}  // namespace

class FolderLock::Lease {
 public:
  explicit Lease(std::string folder) : folder_(std::move(folder)), location_(folder_ + "/.lock") {
    Holder holder = read();
    if (!holder.text.empty()) {
      logging::info("{} is locked; watching for {} s whether that run is alive.", folder_,
                    kLeaseLapseSeconds);
    }
    for (int second = 0; second < kLeaseLapseSeconds && !holder.text.empty(); ++second) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      const std::string before = std::exchange(holder, read()).text;
      if (holder.text != before && !holder.text.empty()) refuse_held(folder_);
    }
    // A write that seems to lose may have won at an earlier try, whose answer was lost.
    write_over(holder);
    if (!is_mine(read())) refuse_held(folder_);
    renewer_ = std::jthread([this](const std::stop_token& stop) { renew(stop); });
  }

  ~Lease() {
    renewer_ = {};
    try {
      const Holder holder = is_reachable_ ? read() : Holder();
      if (!is_mine(holder)) return;
      is_remote(location_) ? service_for(location_).remove(location_, holder.version)
                           : storage_.remove(location_);
    } catch (const Error& error) {
      logging::warn("the lock on {} is left to lapse: {}", folder_, error.what());
    }
  }

  // A lock that has gone was taken too, by a run that has since ended.
  void expect_held() const {
    if (!is_mine(read()))
      refuse("another run has taken over {}, or its .lock was removed; choose another `experiment`", folder_);
  }

 private:
  struct Holder {
    std::string text{};
    std::string version{};  ///< In a bucket. It is no newer than the text.
  };

  Holder read() const {
    Holder holder;
    if (is_remote(location_)) {
      const std::optional<RemoteFile> file = service_for(location_).find(location_);
      if (!file) return holder;
      holder.version = file->version;
    }
    if (const std::optional<Array> contents = storage_.fetch(location_))
      holder.text = text_of(contents->bytes());
    return holder;
  }

  /// Of runs that have seen the same holder, a bucket lets only one write. On a disk the last one wins, and
  /// the others learn of it before they save.
  void write_over(const Holder& holder) {
    const std::string text = fmt::format("{} {}\n", owner_, renewals_++);
    if (!is_remote(location_)) return storage_.store(location_, {bytes_of(text)});
    service_for(location_).upload_over(location_, text, holder.version);
  }

  bool is_mine(const Holder& holder) const { return holder.text.starts_with(owner_); }

  void renew(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    while (!std::condition_variable_any().wait_for(lock, stop, kLeaseRenewal,
                                                   [&] { return stop.stop_requested(); })) {
      try {
        const Holder holder = read();
        if (!is_mine(holder)) return;
        write_over(holder);
        is_reachable_ = true;
      } catch (const Error&) {
        is_reachable_ = false;  // The next save says why.
      }
    }
  }

  std::string folder_;
  std::string location_;
  std::string owner_ = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()());
  int64_t renewals_ = 0;
  bool is_reachable_ = true;
  Storage storage_;
  std::jthread renewer_;
};

FolderLock::FolderLock(const std::string& folder) {
  if (is_remote(folder)) {
    if (!is_bucket(folder)) Storage().expect_writable(folder + "/.lock");
    lease_ = std::make_unique<Lease>(folder);
    return;
  }
  // NFS locks only a file that is open for writing.
  descriptor_ = open((folder + "/.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0)
    fail("cannot write to {}: {}; choose another `output`", folder, std::generic_category().message(errno));
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  const bool is_held = errno == EWOULDBLOCK;
  close(std::exchange(descriptor_, -1));
  if (is_held) refuse_held(folder);
  lease_ = std::make_unique<Lease>(folder);
}

FolderLock::~FolderLock() {
  if (descriptor_ >= 0) close(descriptor_);
}

void FolderLock::expect_held() const {
  if (lease_) lease_->expect_held();
}

}  // namespace sculler
