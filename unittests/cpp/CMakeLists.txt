include(FetchContent)
set(INSTALL_GTEST OFF)
FetchContent_Declare(
  googletest
  URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
  DOWNLOAD_EXTRACT_TIMESTAMP ON
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

# Libraries of ops for the tests of both languages to load.
function(plo_add_test_library name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE paddle_lite_ops)
  add_dependencies(plo_tests ${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(plo_tests ${sources})
target_compile_definitions(plo_tests PRIVATE PLO_WITH_CUDA=${PLO_WITH_CUDA})
target_link_libraries(plo_tests PRIVATE paddle_lite_ops GTest::gtest_main)
# The loader's tests make their files with the same JSON library.
if(PLO_WITH_JSON)
  target_include_directories(plo_tests SYSTEM PRIVATE ${PLO_JSON_INCLUDE})
  target_compile_definitions(plo_tests PRIVATE
                             PLO_TEST_DATA="${PROJECT_SOURCE_DIR}/unittests/python/data")
else()
  set_source_files_properties(${CMAKE_CURRENT_SOURCE_DIR}/load_test.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
add_test(NAME plo_tests COMMAND plo_tests)

# An example that needs the math layer alone; a Python test runs it.
add_executable(engine ${PROJECT_SOURCE_DIR}/docs/examples/engine.cc)
target_link_libraries(engine PRIVATE plo_math)

plo_add_test_library(body_ops libraries/body_ops.cc)
plo_add_bodies(body_ops libraries/body_ops.cc)
plo_add_test_library(seeded_ops libraries/seeded_ops.cc)
plo_add_test_library(sample_ops libraries/sample_ops.cc)
plo_add_test_library(extra_pool_kernel libraries/extra_pool_kernel.cc)
plo_add_test_library(faulty_ops libraries/faulty_ops.cc)
plo_add_test_library(mistaken_ops libraries/mistaken_ops.cc)
plo_add_test_library(buggy_ops libraries/buggy_ops.cc)
target_compile_definitions(buggy_ops PRIVATE PLO_WITH_CUDA=${PLO_WITH_CUDA})
if(PLO_WITH_CUDA)
  target_sources(buggy_ops PRIVATE libraries/buggy_launches.cu)
  target_sources(mistaken_ops PRIVATE libraries/mistaken_ops.cu)
  target_sources(sample_ops PRIVATE libraries/sample_ops.cu)
  target_link_libraries(plo_tests PRIVATE CUDA::cudart_static)
endif()
