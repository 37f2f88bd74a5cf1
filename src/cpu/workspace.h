#pragma once

#include <cstddef>

/// The plugin allocates a program's temporaries as one block, anew for each launch. From malloc, it soon
/// lands in five places, since small things settle in the gap that it leaves, and a step on fresh pages takes
/// twice as long. So such blocks are kept apart, and lent again.
namespace sculler::cpu::workspace {

/// Says that an allocation of this size is a program's temporaries.
void expect(size_t bytes);

/// What the plugin is to call in place of posix_memalign and free.
int allocate(void** memory, size_t alignment, size_t bytes);
void release(void* memory);

}  // namespace sculler::cpu::workspace
