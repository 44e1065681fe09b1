find_package(OpenMP REQUIRED COMPONENTS CXX)

# A file's name says how it is built; docs/architecture.md has the table.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc *.cu)
plo_take(simd_sources sources "\\.simd\\.cc$")
foreach(name cublas cudnn onednn)
  plo_take(${name}_sources sources "/${name}[a-z_]*\\.cc$")
endforeach()
plo_take(cuda_sources sources "(^|/)cuda/|\\.cu$")
plo_take(both_sources sources "\\.both\\.cc$")
plo_join(sources)
plo_join(both_sources)

add_library(plo_math SHARED ${sources} ${both_sources})
target_include_directories(plo_math PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                           $<INSTALL_INTERFACE:${PLO_INCLUDE_DIR}>)
target_compile_features(plo_math PUBLIC cxx_std_20)
set_target_properties(plo_math PROPERTIES EXPORT_NAME math)
target_compile_definitions(plo_math PRIVATE PLO_WITH_CUDA=${PLO_WITH_CUDA})
target_link_libraries(plo_math PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_compile_options(plo_math PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${PLO_LOOP_FLAGS}>")
install(TARGETS plo_math EXPORT paddle_lite_ops LIBRARY DESTINATION ${PLO_LIBRARY_DIR})

plo_add_vector_libraries(plo_math ${simd_sources})

if(PLO_WITH_CUDA)
  target_sources(plo_math PRIVATE ${cuda_sources})
  target_link_libraries(plo_math PRIVATE CUDA::cudart_static)
  list(JOIN PLO_LOOP_FLAGS , host_flags)
  set_source_files_properties(${both_sources} PROPERTIES
    LANGUAGE CUDA COMPILE_OPTIONS "-DPLO_OMP_SIMD;-Xcompiler=${host_flags}")
endif()

foreach(name cublas cudnn onednn)
  string(TOUPPER ${name} upper)
  target_compile_definitions(plo_math PRIVATE PLO_WITH_${upper}=${PLO_WITH_${upper}})
  if(PLO_WITH_${upper})
    target_sources(plo_math PRIVATE ${${name}_sources})
    set_source_files_properties(${${name}_sources} PROPERTIES
                                INCLUDE_DIRECTORIES ${PLO_${upper}_INCLUDE})
  endif()
endforeach()
