cmake_minimum_required(VERSION 3.20)
project(jaxinterp LANGUAGES NONE)

option(JAXINTERP_WERROR "Treat warnings as errors" OFF)
option(JAXINTERP_FUZZER "Build the fuzzer in tests/fuzz, and not the library" OFF)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR WIN32)
  message(WARNING "No GCC or Clang found: jaxinterp will run its slower pure-JAX fallback.")
  install(CODE "")
  return()
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
enable_language(CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Vectors wider than a register never cross a file's edge, so their ABI is of no concern.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=fast)
# The loops are vectorised by hand. All that they need of GCC's -O3 is the unrolling of short ones,
# and the rest of it more than doubles the build.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  string(REPLACE -O3 "-O2 -fpeel-loops" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
endif()
if(JAXINTERP_WERROR)
  add_compile_options(-Werror)
endif()
include_directories(kernels/cpu)

add_library(drivers STATIC)
foreach(name plan drivers/filter drivers/sample drivers/scatter runtime/instruction_sets
             runtime/parallel runtime/scratch)
  target_sources(drivers PRIVATE kernels/cpu/${name}.cc)
endforeach()
find_package(Threads REQUIRED)
target_link_libraries(drivers PUBLIC Threads::Threads)

function(add_instruction_set name)
  foreach(real float double)
    set(target microkernels_${name}_${real})
    add_library(${target} OBJECT kernels/cpu/simd/microkernels.cc)
    target_compile_definitions(
      ${target} PRIVATE JAXINTERP_ISA=${name} JAXINTERP_REAL=${real} JAXINTERP_TABLE=k_${real})
    target_compile_options(${target} PRIVATE ${ARGN})
    target_sources(drivers PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
endfunction()

add_instruction_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" JAXINTERP_X86)
if(JAXINTERP_X86)
  target_compile_definitions(drivers PRIVATE JAXINTERP_X86)
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
  add_instruction_set(avx2 ${avx2})
  add_instruction_set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()

if(JAXINTERP_FUZZER)
  add_executable(fuzz tests/fuzz/fuzz.cc)
  target_link_libraries(fuzz PRIVATE drivers)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# The library lists the files that it was built from, so that Python can refuse a stale one, and
# each call names their digest, so that the library can refuse a program that another one saved.
file(GLOB_RECURSE sources RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
     kernels/cpu/*.cc kernels/cpu/*.h)
list(APPEND sources jaxinterp/_backends/native/plan.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source ${sources})
  file(SHA256 "${PROJECT_SOURCE_DIR}/${source}" digest)
  string(APPEND listing "${source}=${digest} ")
endforeach()
string(SHA256 digest "${listing}")
file(CONFIGURE OUTPUT generated/sources.h CONTENT
     "constexpr char kSources[] = \"${listing}\", kSourcesDigest[] = \"${digest}\";\n")

# Loaded with ctypes, so one build serves every Python.
add_library(jaxinterp_cpu MODULE kernels/cpu/ffi.cc)
set_target_properties(jaxinterp_cpu PROPERTIES SUFFIX ".so")
target_include_directories(jaxinterp_cpu SYSTEM PRIVATE "${jaxlib}/include")
target_include_directories(jaxinterp_cpu PRIVATE "${PROJECT_BINARY_DIR}/generated")
target_link_libraries(jaxinterp_cpu PRIVATE drivers)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # The process may already hold an older libstdc++ than the compiler's, as conda's Python does.
  # So the library carries a private copy, where the compiler has one.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ JAXINTERP_STATIC_RUNTIME)
  if(JAXINTERP_STATIC_RUNTIME)
    target_link_options(jaxinterp_cpu PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  endif()
endif()
install(TARGETS jaxinterp_cpu LIBRARY DESTINATION jaxinterp)
