cmake_minimum_required(VERSION 3.22)
project(reel VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Asserts guard our own invariants and cost nothing measurable, so they stay on.
set(CMAKE_C_FLAGS_RELEASE "-O2")

option(REEL_WERROR "Treat warnings as errors" OFF)
option(REEL_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(REEL_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

# Contraction is off so that results do not hang on what the compiler fuses; kernels turn it on for themselves.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wno-missing-field-initializers
                    -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE REEL_VERSION="${PROJECT_VERSION}")
if(REEL_WERROR)
  add_compile_options(-Werror)
endif()
if(REEL_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)
include(cmake/kernels.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/backend/cpu/kernels/")
add_library(reel_objects OBJECT ${sources})
target_link_libraries(reel_objects PUBLIC reel_dependencies)
set(objects $<TARGET_OBJECTS:reel_objects> ${kernel_objects})

add_library(reel SHARED ${objects})
target_include_directories(reel PUBLIC include)
target_link_libraries(reel PRIVATE reel_dependencies)
set_target_properties(reel PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
if(cli_sources)
  add_executable(reel_cli ${cli_sources})
  target_link_libraries(reel_cli PRIVATE reel m)
  set_target_properties(reel_cli PROPERTIES OUTPUT_NAME reel)
endif()

if(REEL_TESTS)
  # Tests reach the inner functions, which the shared library hides.
  add_library(reel_internal STATIC ${objects})
  target_link_libraries(reel_internal PUBLIC reel_dependencies)
  enable_testing()
  add_subdirectory(tests)
endif()
