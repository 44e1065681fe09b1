#pragma once

// For a loop of code for both devices, whose arrays must stay in a GPU's registers.
#ifdef __CUDA_ARCH__
#define PLO_UNROLL _Pragma("unroll")
#else
#define PLO_UNROLL
#endif
