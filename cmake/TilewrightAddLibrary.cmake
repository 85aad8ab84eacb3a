include_guard(GLOBAL)
cmake_policy(VERSION 3.21...3.31)

# tilewright_add_library(NAME SOURCES file.cpp...
#                        [TARGETS sm_86 sm_90a cpu...] [DIMS M=1..8192 K=768...] [DTYPE bf16]
#                        [PARAMS radius=2 causal=ON...] [GRADIENT [input...]]
#                        [SCHEDULE file...] [RECORDS file] [REQUIRE_RECORDS]
#                        [BUDGET seconds] [SHARED])
#
# Defines these CMake targets from the pipelines that the sources name with TILEWRIGHT_EXPORT:
#   NAME            to link against: libNAME.a, or with SHARED libNAME.so, and NAME.h
#   NAME_tune       tunes on this machine and adds to RECORDS; the next build uses the results
#   NAME_generator  the `tilewright` command line over these pipelines, for `explain` and `bench`
function(tilewright_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED;REQUIRE_RECORDS" "DTYPE;RECORDS;BUDGET"
                        "SOURCES;TARGETS;DIMS;PARAMS;GRADIENT;SCHEDULE")
  list(TRANSFORM arg_GRADIENT PREPEND --wrt=)
  if(GRADIENT IN_LIST arg_KEYWORDS_MISSING_VALUES)  # With no names, it means every input.
    list(REMOVE_ITEM arg_KEYWORDS_MISSING_VALUES GRADIENT)
    set(arg_GRADIENT --gradient)
  endif()
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR NOT arg_SOURCES)
    message(FATAL_ERROR "tilewright_add_library(${name}) needs SOURCES, and takes values for "
      "TARGETS, DIMS, DTYPE, PARAMS, SCHEDULE, RECORDS and BUDGET. It got: ${ARGN}")
  endif()

  if(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "tilewright_add_library(${name}): the name starts C functions, so it may "
      "have only letters, digits and underscores.")
  endif()

  set(generator ${name}_generator)
  add_executable(${generator} ${arg_SOURCES})
  target_link_libraries(${generator} PRIVATE Tilewright::main)

  list(TRANSFORM arg_TARGETS PREPEND --target=)
  list(TRANSFORM arg_DIMS PREPEND --dim=)
  list(TRANSFORM arg_DTYPE PREPEND --dtype=)
  list(TRANSFORM arg_PARAMS PREPEND --set=)
  list(TRANSFORM arg_BUDGET PREPEND --budget=)
  set(options ${arg_TARGETS} ${arg_DIMS} ${arg_DTYPE} ${arg_PARAMS} ${arg_GRADIENT})
  set(inputs ${generator})
  foreach(schedule IN LISTS arg_SCHEDULE)
    cmake_path(ABSOLUTE_PATH schedule)
    list(APPEND options --schedule "${schedule}")
    list(APPEND inputs "${schedule}")
  endforeach()

  set(records "${CMAKE_CURRENT_BINARY_DIR}/${name}.jsonl")
  if(arg_RECORDS)
    cmake_path(ABSOLUTE_PATH arg_RECORDS OUTPUT_VARIABLE records)
  endif()
  # The records file does not exist before the first tuning. A glob with CONFIGURE_DEPENDS makes
  # CMake run again when the file appears.
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${records}")
  file(GLOB existing_records CONFIGURE_DEPENDS "${pattern}")
  list(APPEND inputs ${existing_records})
  list(TRANSFORM existing_records PREPEND --records=)
  if(arg_REQUIRE_RECORDS)
    list(APPEND existing_records --require-records)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tilewright")
  set(outputs "${folder}/${name}.h" "${folder}/lib${name}.a" "${folder}/lib${name}.so")
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${generator} build --name ${name} -o "${folder}" ${options} ${existing_records}
    DEPENDS ${inputs}
    COMMENT "Generating the kernel library ${name}"
    VERBATIM)

  add_library(${name} INTERFACE "${folder}/${name}.h")
  target_include_directories(${name} INTERFACE "${folder}")
  if(arg_SHARED)
    target_link_libraries(${name} INTERFACE "${folder}/lib${name}.so")
  else()
    target_link_libraries(${name} INTERFACE "${folder}/lib${name}.a" ${CMAKE_DL_LIBS} pthread m)
  endif()

  add_custom_target(${name}_tune
    COMMAND ${generator} tune ${options} ${arg_BUDGET} --records "${records}"
            --report "${CMAKE_CURRENT_BINARY_DIR}/${name}_tune.html"
    COMMENT "Tuning ${name}"
    USES_TERMINAL VERBATIM)
endfunction()
