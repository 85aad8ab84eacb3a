tilewright_component(library tilewright_runtime tilewright_autoscheduler tilewright_cuda
                     tilewright_cpu tilewright_emulator)
target_compile_definitions(tilewright_library PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")

# Every generated library gets the runtime as one object. That takes in what it uses of the C++
# standard library, so that a plain C compiler can link it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a
                OUTPUT_VARIABLE cxx_library OUTPUT_STRIP_TRAILING_WHITESPACE)
set(needs_cxx_library 0)
if(NOT EXISTS "${cxx_library}")
  message(STATUS "No libstdc++.a: generated static libraries will need -lstdc++")
  set(cxx_library "")
  set(needs_cxx_library 1)
endif()

set(entries tw_open tw_fork tw_copy_state tw_close
            tw_run tw_query tw_set_weights tw_load_weights tw_reset_state
            tw_check tw_last_error)
list(APPEND entries tw_query_passes tw_forward tw_backward)
list(TRANSFORM entries PREPEND "-Wl,-u," OUTPUT_VARIABLE roots)
list(TRANSFORM entries PREPEND "--keep-global-symbol=" OUTPUT_VARIABLE exports)
set(object ${CMAKE_CURRENT_BINARY_DIR}/runtime.o)
add_custom_command(
  OUTPUT ${object}
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -fuse-ld=bfd -o ${object} ${roots}
          -Wl,--gc-sections,--force-group-allocation,--strip-debug
          $<TARGET_FILE:tilewright_runtime> ${cxx_library}
  # Unique symbols cannot be made local until they are weak.
  COMMAND ${CMAKE_OBJCOPY} --wildcard --weaken-symbol=_Z* ${object}
  COMMAND ${CMAKE_OBJCOPY} ${exports} ${object}
  COMMAND ${CMAKE_OBJCOPY} --strip-unneeded ${object}
  DEPENDS tilewright_runtime
  COMMENT "Packing the runtime for generated libraries"
  VERBATIM)

set(stubs ${CMAKE_CURRENT_BINARY_DIR}/glibc_stubs.a)
add_custom_command(
  OUTPUT ${stubs}
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/glibc_stubs.sh ${CMAKE_C_COMPILER} ${CMAKE_NM} ${CMAKE_AR}
          ${stubs}
  DEPENDS glibc_stubs.sh
  COMMENT "Recording the symbols of glibc"
  VERBATIM)

set(runtime_folder ${PROJECT_SOURCE_DIR}/runtime)
set_source_files_properties(embedded.cpp PROPERTIES
  OBJECT_DEPENDS "${object};${stubs};${runtime_folder}/c_types.h;${runtime_folder}/c_entry.h")
set_property(SOURCE embedded.cpp PROPERTY COMPILE_DEFINITIONS
  "TILEWRIGHT_RUNTIME_OBJECT=\"${object}\""
  "TILEWRIGHT_GLIBC_STUBS=\"${stubs}\""
  "TILEWRIGHT_RUNTIME_FOLDER=\"${runtime_folder}\""
  TILEWRIGHT_NEEDS_CXX_LIBRARY=${needs_cxx_library})
