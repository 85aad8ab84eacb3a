include_guard(GLOBAL)
cmake_policy(VERSION 3.21...3.31)

# Sets MODELS to the paths of the sources if they are ONNX models. FILES gets those, and the files
# in which exporters put their external data, such as model.onnx.data and model.onnx_data.
function(_tilewright_find_models models_variable files_variable)
  set(models "")
  set(files "")
  unset(other)
  foreach(source IN LISTS ARGN)
    if(source MATCHES "\\.(onnx|ONNX)$")
      cmake_path(ABSOLUTE_PATH source)
      string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${source}")
      file(GLOB data CONFIGURE_DEPENDS "${pattern}[._]data*")
      list(APPEND models "${source}")
      list(APPEND files "${source}" ${data})
    else()
      set(other "${source}")
    endif()
  endforeach()
  if(models AND DEFINED other)
    message(FATAL_ERROR "tilewright_add_library takes C++ files or ONNX models, but not both. "
      "Give ${other} a library of its own.")
  endif()
  set(${models_variable} "${models}" PARENT_SCOPE)
  set(${files_variable} "${files}" PARENT_SCOPE)
endfunction()

# tilewright_add_library(NAME SOURCES file.cpp... | model.onnx...
#                        [TARGETS sm_86 sm_90a cpu...] [DIMS M=1..8192 K=768...] [DTYPE bf16]
#                        [PARAMS radius=2 causal=ON...] [GRADIENT [input...]]
#                        [SCHEDULE file...] [RECORDS file] [REQUIRE_RECORDS]
#                        [BUDGET seconds] [SHARED])
#
# Defines these CMake targets from the pipelines that the sources name with TILEWRIGHT_EXPORT:
#   NAME            to link against: libNAME.a, or with SHARED libNAME.so, and NAME.h
#   NAME_tune       tunes on this machine and adds to RECORDS; the next build uses the results
#   NAME_generator  the `tilewright` command line over these pipelines, for `explain` and `bench`
# For ONNX models, the `tilewright` command itself generates the library, with no NAME_generator.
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

  _tilewright_find_models(models model_files ${arg_SOURCES})
  if(models)
    find_program(TILEWRIGHT_COMMAND tilewright REQUIRED DOC "The command that imports ONNX models")
    set(generator "${TILEWRIGHT_COMMAND}")
  else()
    set(generator ${name}_generator)
    add_executable(${generator} ${arg_SOURCES})
    target_link_libraries(${generator} PRIVATE Tilewright::main)
  endif()

  list(TRANSFORM arg_TARGETS PREPEND --target=)
  list(TRANSFORM arg_DIMS PREPEND --dim=)
  list(TRANSFORM arg_DTYPE PREPEND --dtype=)
  list(TRANSFORM arg_PARAMS PREPEND --set=)
  list(TRANSFORM arg_BUDGET PREPEND --budget=)
  set(options ${models} ${arg_TARGETS} ${arg_DIMS} ${arg_DTYPE} ${arg_PARAMS} ${arg_GRADIENT})
  set(inputs ${generator} ${model_files})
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
