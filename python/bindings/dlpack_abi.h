#pragma once

// The memory layouts that the DLPack protocol fixes, as of its major version 1.

#include <cstddef>
#include <cstdint>

namespace plo::python::dlpack {

inline constexpr int32_t kCpu = 1, kCuda = 2, kCudaHost = 3;
inline constexpr uint8_t kInt = 0, kUInt = 1, kFloat = 2, kBFloat = 4, kBool = 6;
inline constexpr uint64_t kFlagCopied = 2;

struct View {
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t* shape;
  int64_t* strides;  // In elements; null for row-major.
  uint64_t byte_offset;
};

inline void* DataOf(const View& view) {
  return static_cast<std::byte*>(view.data) + view.byte_offset;
}

struct Legacy {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  View view;
  void* manager;
  void (*release)(Legacy*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";

  uint32_t major, minor;
  void* manager;
  void (*release)(Versioned*);
  uint64_t flags;
  View view;
};

// A library's functions for exchanging its arrays without a call into Python. Each returns 0, or
// sets a Python exception.
struct Exchange {
  uint32_t major, minor;
  const Exchange* older;
  void* allocate;
  int (*export_managed)(void* array, Versioned** managed);
  void* import_managed;
  int (*view_of)(void* array, View* view);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

// The one for DLPack 1 among those that a library offers, or null.
inline const Exchange* FindExchange(const Exchange* newest) {
  while (newest != nullptr && newest->major != 1) newest = newest->older;
  return newest;
}

}  // namespace plo::python::dlpack
