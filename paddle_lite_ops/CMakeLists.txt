file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     platform/*.cc framework/*.cc operators/*.cc)
if(PLO_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "platform/cuda_absent.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "platform/cuda_(device|keeping|memory|streams).cc$")
endif()

plo_take(operators sources "^operators/")
plo_take(bodies operators "\\.body\\.cc$")
foreach(name sources operators bodies)
  plo_join(${name})
endforeach()

add_library(paddle_lite_ops SHARED ${sources} ${operators} ${bodies})
# They spend their time in math's functors.
set_source_files_properties(${operators} PROPERTIES COMPILE_OPTIONS -O1)
plo_add_bodies(paddle_lite_ops ${bodies})
target_compile_definitions(paddle_lite_ops PRIVATE PLO_BUILDING_FRAMEWORK)
target_link_libraries(paddle_lite_ops PUBLIC plo_math PRIVATE ${CMAKE_DL_LIBS})
if(PLO_WITH_CUDA)
  target_link_libraries(paddle_lite_ops PRIVATE CUDA::cudart_static)
endif()
install(TARGETS paddle_lite_ops EXPORT paddle_lite_ops LIBRARY DESTINATION ${PLO_LIBRARY_DIR})
