file(GLOB sources CONFIGURE_DEPENDS platform/*.cc framework/*.cc operators/*.cc)
if(PLO_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "platform/cuda_absent.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "platform/cuda.cc$")
endif()

add_library(paddle_lite_ops SHARED ${sources})
# Small files that share most of their templates compile far faster in batches. Each op family keeps
# its own file's names, and spends its time in math's functors.
file(GLOB operators CONFIGURE_DEPENDS operators/*.cc)
set_source_files_properties(${operators} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O1)
set_target_properties(paddle_lite_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
target_compile_definitions(paddle_lite_ops PRIVATE PLO_BUILDING_FRAMEWORK)
target_link_libraries(paddle_lite_ops PUBLIC plo_math PRIVATE ${CMAKE_DL_LIBS})
if(PLO_WITH_CUDA)
  target_link_libraries(paddle_lite_ops PRIVATE CUDA::cudart_static)
endif()
install(TARGETS paddle_lite_ops LIBRARY DESTINATION ${PLO_LIBRARY_DIR})
