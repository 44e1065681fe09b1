# How loops are compiled, here and in plugins. _toolchain.py has the same flags.

# For all code that computes on the CPU. Left to itself, a compiler fuses a multiplication with an
# addition in one loop and not in its tail, and which of them an element meets depends on the
# thread count. MultiplyAdd in math/cpu/simd.h fuses where speed needs it.
set(PLO_ARITHMETIC_FLAGS -fno-math-errno -ffp-contract=off)
# For the loops of math/loops. With traps a compiler may not compute both sides of a choice.
set(PLO_LOOP_FLAGS ${PLO_ARITHMETIC_FLAGS} -fopenmp-simd -DPLO_OMP_SIMD -fno-trapping-math)

# For sources with REGISTER_OP_KERNELS: if CUDA is an enabled language, nvcc compiles each again.
function(plo_add_bodies target)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${PLO_LOOP_FLAGS}")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT "CUDA" IN_LIST languages)
    return()
  endif()
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
    string(MAKE_C_IDENTIFIER ${name} name)
    set(again ${CMAKE_CURRENT_BINARY_DIR}/${target}_bodies/${name}.cu)
    file(CONFIGURE OUTPUT ${again} CONTENT "#define PLO_CUDA_PASS\n#include \"@source@\"\n" @ONLY)
    target_sources(${target} PRIVATE ${again})
    # The declarations are not used in this pass.
    set_source_files_properties(${again} PROPERTIES
                                COMPILE_OPTIONS "--extended-lambda;-diag-suppress=177")
  endforeach()
endfunction()
