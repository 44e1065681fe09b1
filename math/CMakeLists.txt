find_package(OpenMP REQUIRED COMPONENTS CXX)

file(GLOB sources CONFIGURE_DEPENDS *.cc reference/*.cc cpu/*.cc portable/*.cc)
add_library(plo_math SHARED ${sources})
target_include_directories(plo_math PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                           $<INSTALL_INTERFACE:${PLO_INCLUDE_DIR}>)
target_compile_features(plo_math PUBLIC cxx_std_20)
set_target_properties(plo_math PROPERTIES EXPORT_NAME math)
target_compile_definitions(plo_math PRIVATE PLO_WITH_CUDA=${PLO_WITH_CUDA})
target_link_libraries(plo_math PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_compile_options(plo_math PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${PLO_ARITHMETIC_FLAGS}>")
install(TARGETS plo_math EXPORT paddle_lite_ops LIBRARY DESTINATION ${PLO_LIBRARY_DIR})

file(GLOB vector_sources CONFIGURE_DEPENDS cpu/vector/*.cc)
plo_add_vector_libraries(plo_math ${vector_sources})

if(PLO_WITH_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cu cuda/*.cc)
  target_sources(plo_math PRIVATE ${cuda_sources})
  target_link_libraries(plo_math PRIVATE CUDA::cudart_static)
  file(GLOB portable_sources CONFIGURE_DEPENDS portable/*.cc)
  list(JOIN PLO_ARITHMETIC_FLAGS , host_flags)
  set_source_files_properties(${portable_sources} PROPERTIES
    LANGUAGE CUDA COMPILE_OPTIONS "-Xcompiler=-fopenmp-simd,${host_flags}")
endif()

foreach(folder cuda/cublas cuda/cudnn cpu/onednn)
  cmake_path(GET folder FILENAME name)
  string(TOUPPER ${name} name)
  target_compile_definitions(plo_math PRIVATE PLO_WITH_${name}=${PLO_WITH_${name}})
  if(PLO_WITH_${name})
    file(GLOB library_sources CONFIGURE_DEPENDS ${folder}/*.cc)
    target_sources(plo_math PRIVATE ${library_sources})
    set_source_files_properties(${library_sources} PROPERTIES
                                INCLUDE_DIRECTORIES ${PLO_${name}_INCLUDE})
  endif()
endforeach()
