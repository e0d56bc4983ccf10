cmake_minimum_required(VERSION 3.18)
project(torchtwin LANGUAGES CXX)

option(TORCHTWIN_WERROR "Treat compiler warnings as errors" OFF)
option(TORCHTWIN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Hidden symbols let PyTorch be loaded into the same process.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# The optimisation level is chosen per folder, below.
set(CMAKE_CXX_FLAGS_RELEASE -DNDEBUG)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

set(csrc ${CMAKE_CURRENT_SOURCE_DIR}/impl/csrc)
include_directories(${csrc})

# Rounding is part of a result, so the compiler may not fuse a product with a sum; kernels that want that say `fma`.
add_compile_options(-Wall -Wextra -fwrapv -fno-math-errno -fno-trapping-math -ffp-contract=off -ffunction-sections)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Conditions are joined with & on purpose, since a branch would keep a loop from being vectorised.
  add_compile_options(-Wno-unknown-warning-option -Wno-bitwise-instead-of-logical)
endif()
if(TORCHTWIN_WERROR)
  add_compile_options(-Werror)
endif()
if(TORCHTWIN_SANITIZE)
  add_compile_definitions(TT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address,undefined)
  set(optimise -O1)
  set(optimise_loops -O1)
else()
  set(optimise -O2)
  set(optimise_loops -O3)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # A second, narrower copy of every vectorised loop costs more build time than it saves run time.
    list(APPEND optimise_loops --param=vect-epilogues-nomask=0)
    # The ops' own loops are vectorised too, without the rest of -O3.
    list(APPEND optimise -ftree-vectorize -fvect-cost-model=dynamic --param=vect-epilogues-nomask=0)
  endif()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${csrc}/*.cpp)
file(GLOB_RECURSE loop_sources CONFIGURE_DEPENDS ${csrc}/base/*.cpp ${csrc}/core/*.cpp ${csrc}/kernels/*.cpp)
file(GLOB simd_sources CONFIGURE_DEPENDS ${csrc}/kernels/simd/*.cpp)
file(GLOB vnni_sources CONFIGURE_DEPENDS ${csrc}/kernels/simd/vnni/*.cpp)
file(GLOB bf16_sources CONFIGURE_DEPENDS ${csrc}/kernels/simd/bf16/*.cpp)
list(APPEND simd_sources ${vnni_sources} ${bf16_sources})
list(REMOVE_ITEM sources ${simd_sources})
set_source_files_properties(${loop_sources} PROPERTIES COMPILE_OPTIONS "${optimise_loops}")

Python_add_library(_C MODULE WITH_SOABI ${sources})
target_compile_options(_C PRIVATE ${optimise})
target_link_libraries(_C PRIVATE Threads::Threads)
if(APPLE)
  target_link_options(_C PRIVATE LINKER:-dead_strip)
else()
  target_link_options(_C PRIVATE LINKER:--gc-sections)
endif()

# kernels/simd is built once per instruction set; kernels/isa.h picks one at run time. Of an inline function that
# several objects define, the linker keeps the first, so the widest set comes last.
function(add_instruction_set name files)
  if(NOT ${files})
    return()
  endif()
  add_library(simd_${name} OBJECT ${${files}})
  target_compile_definitions(simd_${name} PRIVATE TT_ISA=${name})
  target_compile_options(simd_${name} PRIVATE -Wno-psabi ${ARGN})
  target_link_libraries(_C PRIVATE simd_${name})
endfunction()

add_instruction_set(portable simd_sources)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c)
  add_instruction_set(avx2 simd_sources ${avx2})
  add_instruction_set(avx_vnni vnni_sources ${avx2} -mavxvnni)
  add_instruction_set(avx512 simd_sources ${avx512})
  add_instruction_set(avx512_vnni vnni_sources ${avx512} -mavx512vnni)
  add_instruction_set(avx512_bf16 bf16_sources ${avx512} -mavx512vnni -mavx512bf16)
endif()

install(TARGETS _C LIBRARY DESTINATION torchtwin)
