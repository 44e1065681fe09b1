# cuDNN and oneDNN are opened at run time, so a build needs only their headers. Sets PLO_WITH_CUDNN
# and PLO_WITH_ONEDNN to 1 or 0.

set(hints)
if(SKBUILD)
  # Where pip puts them, also in an isolated build's environment.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(filter(None, sys.path)), end='')"
    OUTPUT_VARIABLE package_folders)
  foreach(folder IN LISTS package_folders)
    list(APPEND hints ${folder}/nvidia/cudnn/include ${folder}/../../../include)
  endforeach()
endif()

set(PLO_WITH_CUDNN 0)
if(PLO_WITH_CUDA)
  find_path(PLO_CUDNN_INCLUDE cudnn.h PATHS ${CUDAToolkit_INCLUDE_DIRS} ${hints})
  if(PLO_CUDNN_INCLUDE)
    set(PLO_WITH_CUDNN 1)
  endif()
endif()

set(PLO_WITH_ONEDNN 0)
find_path(PLO_ONEDNN_INCLUDE oneapi/dnnl/dnnl_version.h HINTS ${hints})
if(PLO_ONEDNN_INCLUDE)
  file(STRINGS ${PLO_ONEDNN_INCLUDE}/oneapi/dnnl/dnnl_version.h is_three REGEX "DNNL_VERSION_MAJOR +3")
  if(is_three)
    set(PLO_WITH_ONEDNN 1)
  endif()
endif()
message(STATUS "cuDNN kernels: ${PLO_WITH_CUDNN}; oneDNN kernels: ${PLO_WITH_ONEDNN}")
