# A toolchain file: cross-compiles with Debian's g++-aarch64-linux-gnu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

# GCC would note, at length, that it passes some vector types otherwise than GCC 9 did.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

# The host's GoogleTest is of no use; Debian ships its sources too.
set(FETCHCONTENT_SOURCE_DIR_GOOGLETEST /usr/src/googletest CACHE PATH "GoogleTest's sources")
set(BUILD_GMOCK OFF CACHE BOOL "Not needed")
