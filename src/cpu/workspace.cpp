#include "cpu/workspace.h"

#include <sys/mman.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <set>
#include <vector>

namespace sculler::cpu::workspace {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kLeastKept = 4 << 20;

/// A launch lets go of its block just after it has said that it is done, when the next may be asking already.
constexpr std::chrono::microseconds kHandOver(100'000);

struct Block {
  void* memory = nullptr;
  size_t bytes = 0;
  bool is_lent = false;
};

struct Pool {
  std::mutex mutex;
  std::condition_variable returned;
  std::set<size_t> sizes;
  std::vector<Block> blocks;
};

Pool& pool() {
  static Pool& instance = *new Pool;  // Never destroyed: the plugin's threads outlive main.
  return instance;
}

bool grow(Block& block, size_t bytes) {
  if (block.bytes >= bytes) return true;
  void* memory = block.memory == nullptr
                     ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : mremap(block.memory, block.bytes, bytes, MREMAP_MAYMOVE);
  if (memory == MAP_FAILED) return false;
  madvise(memory, bytes, MADV_HUGEPAGE);  // Many systems give them only on request.
  block = {memory, bytes};
  return true;
}

}  // namespace

void expect(size_t bytes) {
  const std::lock_guard lock(pool().mutex);
  if (bytes >= kLeastKept) pool().sizes.insert(bytes);
}

int allocate(void** memory, size_t alignment, size_t bytes) {
  if (bytes < kLeastKept) return posix_memalign(memory, alignment, bytes);
  std::unique_lock lock(pool().mutex);
  if (!pool().sizes.contains(bytes)) return posix_memalign(memory, alignment, bytes);
  std::vector<Block>& blocks = pool().blocks;
  const auto spare = [&] { return std::ranges::find(blocks, false, &Block::is_lent); };
  // An array may happen to have the same size, and keep its block. Many such must not each wait in full.
  const auto patience = kHandOver / std::max<int64_t>(1, std::ssize(blocks));
  if (blocks.empty() || !pool().returned.wait_for(lock, patience, [&] { return spare() != blocks.end(); }))
    blocks.emplace_back();
  Block& block = *spare();
  if (!grow(block, bytes)) return ENOMEM;
  block.is_lent = true;
  *memory = block.memory;
  return 0;
}

void release(void* memory) {
  if (memory != nullptr && reinterpret_cast<uintptr_t>(memory) % kPage == 0) {
    const std::lock_guard lock(pool().mutex);
    if (const auto block = std::ranges::find(pool().blocks, memory, &Block::memory);
        block != pool().blocks.end()) {
      block->is_lent = false;
      return pool().returned.notify_one();
    }
  }
  std::free(memory);
}

}  // namespace sculler::cpu::workspace
