#pragma once

// Marks a function that both CPU code and CUDA kernels call, and a lambda that a loop runs.
#ifdef __CUDACC__
#define PLO_HOST_DEVICE __host__ __device__
#define PLO_BODY __device__
#else
#define PLO_HOST_DEVICE
#define PLO_BODY
#endif
