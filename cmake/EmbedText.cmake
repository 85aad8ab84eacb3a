include_guard()

# tilewright_embed_text(TARGET NAME FILE...): lets TARGET's sources #include "NAME", which holds
# the files' text as comma-separated string literals.
function(tilewright_embed_text target name)
  set(literals "")
  foreach(file IN LISTS ARGN)
    file(READ "${file}" text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
    string(APPEND literals "R\"embedded(${text})embedded\",\n")
  endforeach()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/embedded")
  file(WRITE "${folder}/${name}.new" "${literals}")
  file(COPY_FILE "${folder}/${name}.new" "${folder}/${name}" ONLY_IF_DIFFERENT)
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
