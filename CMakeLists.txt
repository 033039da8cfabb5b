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
  add_library(leaves_${name} OBJECT kernels/cpu/simd/microkernels.cc)
  target_compile_definitions(leaves_${name} PRIVATE JAXINTERP_ISA=${name})
  target_compile_options(leaves_${name} PRIVATE ${ARGN})
  target_sources(drivers PRIVATE $<TARGET_OBJECTS:leaves_${name}>)
endfunction()

add_instruction_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" JAXINTERP_X86)
if(JAXINTERP_X86)
  target_compile_definitions(drivers PRIVATE JAXINTERP_X86)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw)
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

# Loaded with ctypes, so one build serves every Python.
add_library(jaxinterp_cpu MODULE kernels/cpu/ffi.cc)
set_target_properties(jaxinterp_cpu PROPERTIES SUFFIX ".so")
target_include_directories(jaxinterp_cpu SYSTEM PRIVATE "${jaxlib}/include")
target_link_libraries(jaxinterp_cpu PRIVATE drivers)
install(TARGETS jaxinterp_cpu LIBRARY DESTINATION jaxinterp)
