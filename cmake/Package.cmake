# Installs what plugins and C++ programs build against: the public headers and a CMake package.

# op.h, runtime.h and math/pooling.h, with all that they include.
set(pending paddle_lite_ops/runtime.h math/pooling.h)
set(headers)
while(pending)
  list(POP_FRONT pending header)
  if(NOT header IN_LIST headers)
    list(APPEND headers ${header})
    file(STRINGS ${PROJECT_SOURCE_DIR}/${header} includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND pending ${includes})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${PLO_INCLUDE_DIR}/${folder})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  endif()
endwhile()

include(CMakePackageConfigHelpers)
set(package_dir ${PLO_LIBRARY_DIR}/cmake/paddle_lite_ops)
configure_package_config_file(cmake/paddle_lite_opsConfig.cmake.in paddle_lite_opsConfig.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(paddle_lite_opsConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT paddle_lite_ops NAMESPACE paddle_lite_ops:: FILE paddle_lite_opsTargets.cmake
        DESTINATION ${package_dir})
install(FILES cmake/Bodies.cmake ${PROJECT_BINARY_DIR}/paddle_lite_opsConfig.cmake
              ${PROJECT_BINARY_DIR}/paddle_lite_opsConfigVersion.cmake DESTINATION ${package_dir})
