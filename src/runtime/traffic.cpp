#include "runtime/traffic.h"

#include <re2/re2.h>

#include <map>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "base/errors.h"

namespace sculler {
namespace {

using protozero::pbf_reader;

// Field numbers of xla/xla.proto, xla/service/hlo.proto and xla/xla_data.proto.
enum ModuleField { kHloModule = 1, kComputations = 3, kEntryId = 6, kPayloads = 22 };
enum ComputationField { kInstructions = 2, kComputationId = 5 };
enum InstructionField {
  kOpcode = 2,
  kResultShape = 3,
  kInstructionId = 35,
  kOperandIds = 36,
  kCalledIds = 38,
  kBackendConfig = 43,
  kConfigPayload = 99
};
enum PayloadField { kPayloadValue = 1, kPayloadId = 2 };
enum ShapeField { kElementType = 2, kDimensions = 3, kTupleShapes = 4 };

std::vector<std::string_view> strings_at(std::string_view message, int field) {
  std::vector<std::string_view> found;
  for (pbf_reader reader(message.data(), message.size()); reader.next(field);) {
    const protozero::data_view view = reader.get_view();
    found.emplace_back(view.data(), view.size());
  }
  return found;
}

std::string_view string_at(std::string_view message, int field) {
  const std::vector<std::string_view> found = strings_at(message, field);
  return found.empty() ? "" : found[0];
}

int64_t integer_at(std::string_view message, int field) {
  pbf_reader reader(message.data(), message.size());
  return reader.next(field) ? reader.get_int64() : 0;
}

std::vector<int64_t> integers_at(std::string_view message, int field) {
  pbf_reader reader(message.data(), message.size());
  if (!reader.next(field)) return {};
  const auto packed = reader.get_packed_int64();
  return {packed.begin(), packed.end()};
}

int64_t bytes_of_shape(std::string_view shape) {
  // By PrimitiveType, up to C128. Tuples and tokens have none of their own, and later types a byte or less.
  constexpr std::array kWidths{0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 0, 0, 8, 2, 0, 16};
  const int64_t type = integer_at(shape, kElementType);
  int64_t bytes = type < std::ssize(kWidths) ? kWidths.at(type) : 1;
  for (const int64_t side : integers_at(shape, kDimensions)) bytes *= side;
  for (const std::string_view part : strings_at(shape, kTupleShapes)) bytes += bytes_of_shape(part);
  return bytes;
}

// These name memory or wait for what has begun.
bool launches_nothing(std::string_view opcode) {
  static const std::set<std::string_view> names{"parameter",      "constant",   "bitcast",
                                                "tuple",          "after-all",  "get-tuple-element",
                                                "add-dependency", "opt-barrier"};
  return names.contains(opcode) || opcode.ends_with("-done");
}

void add_traffic(Traffic& total, const Traffic& part, int64_t times = 1) {
  total.kernels += times * part.kernels;
  total.bytes += times * part.bytes;
  total.is_partial |= part.is_partial;
}

class TrafficCounter {
 public:
  explicit TrafficCounter(std::string_view module) : payloads_(strings_at(module, kPayloads)) {
    for (const std::string_view computation : strings_at(module, kComputations))
      computations_[integer_at(computation, kComputationId)] = computation;
  }

  Traffic of_computation(int64_t id) const {
    if (!computations_.contains(id)) fail("the optimised program has no computation {}", id);
    std::map<int64_t, int64_t> sizes;
    Traffic total;
    // Operands come before their users.
    for (const std::string_view instruction : strings_at(computations_.at(id), kInstructions)) {
      int64_t bytes = bytes_of_shape(string_at(instruction, kResultShape));
      sizes[integer_at(instruction, kInstructionId)] = bytes;
      const std::vector<int64_t> operands = integers_at(instruction, kOperandIds);
      for (const int64_t operand : std::set(operands.begin(), operands.end())) bytes += sizes.at(operand);
      add_traffic(total, of_instruction(instruction, bytes));
    }
    return total;
  }

 private:
  Traffic of_instruction(std::string_view instruction, int64_t bytes) const {
    const std::string_view opcode = string_at(instruction, kOpcode);
    const std::vector<int64_t> called = integers_at(instruction, kCalledIds);
    if (launches_nothing(opcode)) return {};
    if (opcode == "call" || opcode == "async-start") return of_computation(called.at(0));
    if (opcode == "while") return of_loop(instruction, called.at(0), called.at(1));
    if (opcode != "conditional") return {.kernels = 1, .bytes = bytes};
    Traffic costliest;
    for (const int64_t branch : called) {
      if (const Traffic found = of_computation(branch); found.bytes >= costliest.bytes) costliest = found;
    }
    return costliest;
  }

  Traffic of_loop(std::string_view loop, int64_t body, int64_t condition) const {
    int64_t turns = 1;
    const bool is_known =
        RE2::PartialMatch(config_of(loop), R"re("known_trip_count":\s*\{\s*"n":\s*"(\d+)")re", &turns);
    Traffic total{.is_partial = !is_known};
    add_traffic(total, of_computation(body), turns);
    // A GPU that knows the count never runs the condition.
    if (!is_known) add_traffic(total, of_computation(condition), turns + 1);
    return total;
  }

  std::string config_of(std::string_view instruction) const {
    const std::string_view payload = string_at(instruction, kConfigPayload);
    if (payload.empty()) return std::string(string_at(instruction, kBackendConfig));
    const std::vector<std::string_view> in_place = strings_at(payload, kPayloadValue);
    return std::string(in_place.empty() ? payloads_.at(integer_at(payload, kPayloadId)) : in_place[0]);
  }

  std::vector<std::string_view> payloads_;
  std::map<int64_t, std::string_view> computations_;
};

}  // namespace

Traffic traffic_of(std::string_view program) {
  const std::string_view module = string_at(program, kHloModule);
  return TrafficCounter(module).of_computation(integer_at(module, kEntryId));
}

}  // namespace sculler
