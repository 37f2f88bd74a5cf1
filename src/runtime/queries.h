#pragma once

#include "cluster/hosts.h"
#include "runtime/estimate.h"
#include "sculler/base/error.h"
#include "sculler/runtime/program.h"

// What the rest of sculler may ask the runtime, beyond the public interface.
namespace sculler {

struct DeviceReport {
  std::string plugin;
  std::string api_version;
  std::string platform_version;
  std::string kind;
  std::vector<int> ids;
};

DeviceReport report_on(const Devices& devices);

cluster::Hosts& hosts_of(const Devices& devices);

/// As Devices::replicate, but each device stores only a part of each large array. Programs see the whole, and
/// return one that is donated in parts again. Only a program can put it together for the host.
Buffers store_in_shards(const Devices& devices, const Arrays& arrays);
bool is_in_shards(const Buffer& buffer);

/// From now on, a program to which this buffer is donated leaves its output in it, and does not return that.
void update_in_place(const Buffer& buffer);

/// Does what the first call with such inputs would, short of running it.
void compile_for(const Program& program, const Buffers& inputs);

/// The memory that a program needs as it was last compiled. 0 until it has been.
Estimate memory_of(const Program& program);

/// The bytes that programs can have of one device. 0 if the plugin does not say.
int64_t memory_capacity(const Devices& devices);

bool is_out_of_memory(const Error& error);

/// Whether the devices compute faster in bfloat16 than in float32.
bool has_fast_bfloat16(const Devices& devices);

/// Starts the plugin's profiler. The result stops it, and gives a trace for XProf, or "" if there is none.
std::function<std::string()> start_trace(const Devices& devices);

/// The time that this thread has spent in tracing and compiling programs.
double seconds_compiling();

/// Calls `then` on another thread once a buffer has been computed. It must not block.
void when_ready(const Buffer& buffer, std::function<void()> then);

}  // namespace sculler
