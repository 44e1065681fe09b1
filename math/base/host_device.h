#pragma once

// Marks a function that both CPU code and CUDA kernels call.
#ifdef __CUDACC__
#define PLO_HOST_DEVICE __host__ __device__
#else
#define PLO_HOST_DEVICE
#endif
