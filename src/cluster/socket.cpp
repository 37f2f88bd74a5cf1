// A message is a u64 count of parts, their u64 sizes, and their bytes.

#include "cluster/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <memory>
#include <thread>
#include <utility>

#include "base/errors.h"

namespace sculler::cluster {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

std::string last_error() { return std::generic_category().message(errno); }

// Null for a name that is not known.
Addresses resolve(const std::string& host, int port) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const bool is_known = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found) == 0;
  return {is_known ? found : nullptr, freeaddrinfo};
}

std::pair<std::string, int> as_numbers(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), static_cast<int>(std::strtol(port.data(), nullptr, 10))};
}

std::pair<std::string, int> own_end(int descriptor) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
  return as_numbers(reinterpret_cast<sockaddr*>(&address), size);
}

void turn_on(int descriptor, int level, int option) {
  const int on = 1;
  setsockopt(descriptor, level, option, &on, sizeof on);
}

void set_timeout(int descriptor, int option, double seconds) {
  const timeval limit{static_cast<time_t>(seconds), static_cast<suseconds_t>(std::fmod(seconds, 1) * 1e6)};
  setsockopt(descriptor, SOL_SOCKET, option, &limit, sizeof limit);
}

}  // namespace

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1" || address == "localhost";
}

Socket::Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::connect(const std::string& host, int port) {
  constexpr double kConnectSeconds = 5;
  std::string reason = "its name is not known";
  const Addresses addresses = resolve(host, port);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Socket opened(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    set_timeout(opened.descriptor_, SO_SNDTIMEO, kConnectSeconds);
    if (::connect(opened.descriptor_, address->ai_addr, address->ai_addrlen) == 0) {
      set_timeout(opened.descriptor_, SO_SNDTIMEO, 0);
      turn_on(opened.descriptor_, IPPROTO_TCP, TCP_NODELAY);
      return opened;
    }
    reason = errno == EINPROGRESS ? "there is no answer" : last_error();
  }
  throw Disconnected(reason);
}

Socket Socket::listen(const std::string& host, int port) {
  const Addresses addresses = resolve(host, port);
  const bool is_usable =
      addresses &&
      (is_loopback(host) || !is_loopback(as_numbers(addresses->ai_addr, addresses->ai_addrlen).first));
  if (is_usable) {
    Socket opened(socket(addresses->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    turn_on(opened.descriptor_, SOL_SOCKET, SO_REUSEADDR);
    const int descriptor = opened.descriptor_;
    if (bind(descriptor, addresses->ai_addr, addresses->ai_addrlen) == 0 &&
        ::listen(descriptor, SOMAXCONN) == 0)
      return opened;
    if (errno != EADDRNOTAVAIL || host == "0.0.0.0") {
      fail("cannot listen on {} port {}: {}; set SCULLER_COORDINATOR to ADDRESS:PORT with a free port", host,
           port, last_error());
    }
  }
  return listen("0.0.0.0", port);
}

std::optional<Socket> Socket::accept() const {
  while (true) {
    const int accepted = accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC);
    if (accepted >= 0) {
      turn_on(accepted, IPPROTO_TCP, TCP_NODELAY);
      return Socket(accepted);
    }
    if (errno == EINVAL) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // It may be out of descriptors for now.
  }
}

void Socket::send_bytes(const char* data, size_t size, bool more_follows) const {
  while (size > 0) {
    const ssize_t sent = ::send(descriptor_, data, size, MSG_NOSIGNAL | (more_follows ? MSG_MORE : 0));
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) throw Disconnected(last_error());
    data += sent;
    size -= sent;
  }
}

void Socket::send(const Message& message) const {
  std::vector<uint64_t> head{message.size()};
  uint64_t left = 0;
  for (const std::string& part : message) left += head.emplace_back(part.size());
  send_bytes(reinterpret_cast<const char*>(head.data()), head.size() * sizeof(uint64_t), left > 0);
  for (const std::string& part : message) send_bytes(part.data(), part.size(), (left -= part.size()) > 0);
}

void Socket::receive_bytes(void* data, size_t size) const {
  for (size_t filled = 0; filled < size;) {
    const ssize_t more = recv(descriptor_, static_cast<char*>(data) + filled, size - filled, 0);
    if (more < 0 && errno == EINTR) continue;
    if (more == 0) throw Disconnected("the connection was closed");
    if (more < 0)
      throw errno == EAGAIN ? Disconnected("there is no answer", true) : Disconnected(last_error());
    filled += more;
  }
}

Message Socket::receive(uint64_t most_bytes) const {
  const auto spend = [&](uint64_t count, uint64_t unit) {
    if (count > most_bytes / unit) throw Disconnected("what answers there is not sculler");
    most_bytes -= count * unit;
  };
  uint64_t count = 0;
  receive_bytes(&count, sizeof count);
  spend(count, sizeof count);
  std::vector<uint64_t> sizes(count);
  receive_bytes(sizes.data(), count * sizeof count);
  Message message;
  for (const uint64_t size : sizes) {
    spend(size, 1);
    receive_bytes(message.emplace_back(size, '\0').data(), size);
  }
  return message;
}

void Socket::set_patience(double seconds) const { set_timeout(descriptor_, SO_RCVTIMEO, seconds); }

void Socket::hang_up() const { shutdown(descriptor_, SHUT_RDWR); }

std::string Socket::local_address() const { return own_end(descriptor_).first; }

}  // namespace sculler::cluster
