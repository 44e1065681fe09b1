# Finds Eigen's headers. cuBLAS, cuDNN and oneDNN are opened at run time, so a build needs only their
# headers too, and can do without: PLO_WITH_CUBLAS, PLO_WITH_CUDNN and PLO_WITH_ONEDNN become 1 or 0.
# So does PLO_WITH_JSON, for nlohmann's library, which only plo::Load needs.

set(hints)
if(SKBUILD)
  # Where pip puts them, also in an isolated build's environment.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(filter(None, sys.path)), end='')"
    OUTPUT_VARIABLE package_folders)
  foreach(folder IN LISTS package_folders)
    list(APPEND hints ${folder}/nvidia/cudnn/include ${folder}/../../../include
                      ${folder}/cmeel.prefix/include ${folder}/nlohmann_json/include)
  endforeach()
endif()

find_path(PLO_EIGEN_INCLUDE Eigen/Core PATHS ${hints} PATH_SUFFIXES eigen3)
if(NOT PLO_EIGEN_INCLUDE)
  message(FATAL_ERROR "Eigen 3.4 or newer was not found: install libeigen3-dev, or set PLO_EIGEN_INCLUDE")
endif()

find_path(PLO_JSON_INCLUDE nlohmann/json.hpp PATHS ${hints})
set(PLO_WITH_JSON 0)
if(PLO_JSON_INCLUDE)
  set(PLO_WITH_JSON 1)
endif()

foreach(name CUBLAS CUDNN)
  set(PLO_WITH_${name} 0)
  if(PLO_WITH_CUDA)
    string(TOLOWER ${name}.h header)
    find_path(PLO_${name}_INCLUDE ${header} PATHS ${CUDAToolkit_INCLUDE_DIRS} ${hints})
    if(PLO_${name}_INCLUDE)
      set(PLO_WITH_${name} 1)
    endif()
  endif()
endforeach()

set(PLO_WITH_ONEDNN 0)
find_path(PLO_ONEDNN_INCLUDE oneapi/dnnl/dnnl_version.h HINTS ${hints})
if(PLO_ONEDNN_INCLUDE)
  file(STRINGS ${PLO_ONEDNN_INCLUDE}/oneapi/dnnl/dnnl_version.h is_three REGEX "DNNL_VERSION_MAJOR +3")
  if(is_three)
    set(PLO_WITH_ONEDNN 1)
  endif()
endif()
message(STATUS "Kernels by cuBLAS: ${PLO_WITH_CUBLAS}, cuDNN: ${PLO_WITH_CUDNN}, oneDNN: ${PLO_WITH_ONEDNN}")
message(STATUS "plo::Load, by nlohmann/json: ${PLO_WITH_JSON}")
