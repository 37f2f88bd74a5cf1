#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "cluster/handshake.h"
#include "cluster/process.h"
#include "io/storage.h"
#include "report/sink.h"
#include "sculler/io/files.h"

namespace sculler {
namespace {

constexpr size_t kMostUnsentBytes = 16 << 20;
constexpr double kSecondsToFinish = 60;

// Training never waits for the helper: what it has not read yet is kept here.
class Wandb : public Sink {
 public:
  explicit Wandb(const nlohmann::ordered_json& init)
      : unsent_(init.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n") {
    static const Dict<std::string> scripts{
#include <helpers.inc>
    };
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("there is no socket for W&B's client");
    socket_ = ends[0];
    // With -c, Python would import the folder `wandb` that an earlier run has left here.
    helper_ = cluster::spawn(
        {cluster::python(), "-c",
         "import sys; sys.path = [path for path in sys.path if path]\n" + scripts["wandb_relay"]},
        {.input = ends[1], .output = 2}, /*own_group=*/true);
    ::close(ends[1]);
  }

  ~Wandb() override {
    const double deadline = wall_seconds() + kSecondsToFinish;
    while (!cluster::exit_status(helper_, /*waits=*/false)) {
      if (!send_some() || unsent_.empty()) shutdown(socket_, SHUT_WR);
      if (wall_seconds() > deadline && kill(-helper_, SIGKILL) == 0)
        logging::warn("W&B's client has not finished in {} s; `wandb sync` sends the rest", kSecondsToFinish);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    ::close(socket_);
  }

  void take(const Reading& reading) override {
    unsent_ += json_line(reading);
    if (!send_some()) fail("W&B's client has ended");
    if (unsent_.size() < kMostUnsentBytes) return;
    kill(-helper_, SIGKILL);
    fail("W&B's client has stopped reading");
  }

  void close(int status) override { unsent_ += nlohmann::json{{"exit_code", status}}.dump() + "\n"; }

 private:
  // Whether the helper is still there.
  bool send_some() {
    const ssize_t sent = send(socket_, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) unsent_.erase(0, sent);
    return sent >= 0 || errno == EAGAIN;
  }

  std::string unsent_;
  int socket_ = -1;
  pid_t helper_ = 0;
};

std::string lasting_id(const std::string& location) {
  if (const std::optional<Array> stored = Storage().fetch(location)) {
    const std::string_view text = text_of(stored->bytes());
    return std::string(text.substr(0, text.find('\n')));
  }
  std::string id = cluster::random_secret().substr(0, 12);
  store_text(location, id + "\n");
  return id;
}

}  // namespace

std::unique_ptr<Sink> wandb_sink(const std::string& folder, nlohmann::ordered_json init) {
  if (!init.contains("id") && environment("WANDB_RUN_ID").empty())
    init["id"] = lasting_id(folder + "/wandb_id.txt");
  if (environment("WANDB_RESUME").empty()) init["resume"] = "allow";
  return std::make_unique<Wandb>(init);
}

}  // namespace sculler
