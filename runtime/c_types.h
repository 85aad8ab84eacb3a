/* The types that all Tilewright libraries share: tensors, status codes and a call's options. */
#ifndef TILEWRIGHT_C_TYPES_1
#define TILEWRIGHT_C_TYPES_1

#include <stddef.h>
#include <stdint.h>

#if !defined(DLPACK_DLPACK_H_) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

/* NOLINTBEGIN(modernize-*,performance-enum-size): this is C. */
#ifndef DLPACK_DLPACK_H_
/* Without dlpack.h, these declare the part of DLPack's ABI that describes a tensor. */
typedef enum { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3, kDLCUDAManaged = 13 } DLDeviceType;
typedef enum {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLBfloat = 4,
  kDLBool = 6,
  kDLFloat8_e4m3fn = 10,
  kDLFloat8_e5m2 = 12
} DLDataTypeCode;

typedef struct {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;

typedef struct {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} DLDataType;

typedef struct {
  void* data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t* shape;
  int64_t* strides; /* In elements. NULL means row-major. */
  uint64_t byte_offset;
} DLTensor;
#endif

typedef enum {
  TW_OK = 0,
  TW_BAD_ARGUMENT = 1, /* A check failed, and nothing was launched. */
  TW_BAD_INDEX = 2,    /* An index that came from data was out of range. */
  TW_BAD_LIBRARY = 3,  /* The library or a weights file is damaged, newer or unreadable. */
  TW_NO_DEVICE = 4,    /* There is no driver, or no code for this device. */
  TW_DEVICE_ERROR = 5, /* The driver or a kernel failed. */
  TW_OUT_OF_MEMORY = 6,
  TW_INTERNAL_ERROR = 7
} tw_status;

/* The options of a call. Passing NULL is the same as setting every field to zero. */
typedef struct {
  void* stream; /* A CUstream or cudaStream_t. NULL is the default stream. */
  /* Scratch memory on the tensors' device, aligned to 16 bytes. If NULL, the call allocates it. */
  void* workspace;
  size_t workspace_bytes;
  uint32_t flags;
} tw_options;

/* A call that indexes by data normally waits for its stream, to report an index out of range. With
   this flag it does not wait, and a later call or NAME_check reports the index. */
#define TW_DEFER_INDEX_ERRORS 1u
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
