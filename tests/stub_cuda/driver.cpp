// A stand-in for libcuda, and under their names for NVML, NVRTC, cuBLAS and cuDNN. Variables say what it
// answers:
//
// - STUB_CUDA_VERSION: as 13000;
// - STUB_CUDA_GPUS: a letter for each GPU, which fills its UUID;
// - STUB_CUDA_CAPABILITY: as 90;
// - STUB_CUBLAS and STUB_CUDNN: as 9.29.0.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

// CUresult.
constexpr int kInvalidValue = 1;
constexpr int kNotInitialized = 3;
constexpr int kNoDevice = 100;
constexpr int kInvalidDevice = 101;

bool is_initialized = false;

const char* setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

const char* gpus() { return setting("STUB_CUDA_GPUS", "a"); }

int count() { return static_cast<int>(std::strlen(gpus())); }

int answer(int* place, int value) {
  *place = value;
  return 0;
}

int part_of(const char* version, int part, int* value) {
  std::array<int, 3> parts{};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the tests write it.
  std::sscanf(version, "%d.%d.%d", &parts[0], &parts[1], &parts[2]);
  return answer(value, parts.at(part));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

int cuDriverGetVersion(int* version) {
  return answer(version, std::stoi(setting("STUB_CUDA_VERSION", "13000")));
}

int cuInit(unsigned flags) {
  if (flags != 0) return kInvalidValue;
  is_initialized = count() > 0;
  return is_initialized ? 0 : kNoDevice;
}

int cuGetErrorString(int error, const char** text) {
  *text = error == kNoDevice ? "no CUDA-capable device is detected" : "the stub refuses";
  return 0;
}

int cuDeviceGetCount(int* found) { return is_initialized ? answer(found, count()) : kNotInitialized; }

int cuDeviceGet(int* device, int ordinal) {
  return ordinal < count() ? answer(device, ordinal) : kInvalidDevice;
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  std::memset(uuid, gpus()[device], 16);
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int capability = std::stoi(setting("STUB_CUDA_CAPABILITY", "90"));
  if (attribute == 16) return answer(value, 2);  // So few multiprocessors that each block has several turns.
  if (attribute != 75 && attribute != 76) return kInvalidValue;
  return answer(value, attribute == 75 ? capability / 10 : capability % 10);
}

int nvmlInit_v2() { return 0; }

// A program is its source, and so is its PTX.
int nvrtcVersion(int* major, int* minor) { return answer(major, 0) + answer(minor, 0); }

int nvrtcCreateProgram(const char** program, const char* source) {
  *program = source;
  return 0;
}

int nvrtcCompileProgram() { return 0; }

int nvrtcGetPTXSize(const char* program, size_t* size) {
  *size = std::strlen(program) + 1;
  return 0;
}

int nvrtcGetPTX(const char* program, char* ptx) {
  std::memcpy(ptx, program, std::strlen(program) + 1);
  return 0;
}

int nvrtcDestroyProgram() { return 0; }

int cublasGetProperty(int part, int* value) {
  return part_of(setting("STUB_CUBLAS", "13.11.0"), part, value);
}

int cudnnGetProperty(int part, int* value) { return part_of(setting("STUB_CUDNN", "9.29.0"), part, value); }
}
// NOLINTEND(readability-identifier-naming)
