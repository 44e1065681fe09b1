# The flags must match the features that math/cpu/isa.cc asks the processor for.
set(PLO_ISAS baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND PLO_ISAS avx2 avx512)
endif()
set(PLO_FLAGS_avx2 -mavx2 -mfma -mf16c)
set(PLO_FLAGS_avx512 ${PLO_FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# Compiles the sources once per instruction set, each time into a shared library that exports only
# the families' tables, and links the libraries to `target`.
function(plo_add_vector_libraries target)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/vector_exports.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: plo_kernels_*; local: *; };")
  foreach(isa IN LISTS PLO_ISAS)
    set(library ${target}_${isa})
    add_library(${library} SHARED ${ARGN})
    target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR})
    target_include_directories(${library} SYSTEM PRIVATE ${PLO_EIGEN_INCLUDE})
    target_compile_definitions(${library} PRIVATE PLO_ISA=${isa})
    # GCC 12 finds its own intrinsics' undefined operands uninitialised.
    target_compile_options(${library} PRIVATE ${PLO_FLAGS_${isa}} ${PLO_ARITHMETIC_FLAGS}
                           $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
    if(CMAKE_BUILD_TYPE STREQUAL "Sanitized")
      # Checks on every pointer and scope make these heavily inlined kernels compile seven times
      # slower. Every access to memory is still checked.
      target_compile_options(${library} PRIVATE -fno-sanitize-address-use-after-scope
                             -fno-sanitize=null,alignment,object-size,pointer-overflow
                             --param=asan-instrumentation-with-call-threshold=0)
    endif()
    target_link_options(${library} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
    target_link_libraries(${target} PRIVATE ${library})
    install(TARGETS ${library} EXPORT paddle_lite_ops LIBRARY DESTINATION ${PLO_LIBRARY_DIR})
  endforeach()
endfunction()
