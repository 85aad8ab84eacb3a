# An installed copy comes first. Without one, a pinned release is fetched.
include(FetchContent)

# FetchContent could download it too, but would fail with a page of log and no way out.
function(tilewright_fetch package url install_command)
  cmake_path(GET url FILENAME file)
  set(archive "${FETCHCONTENT_BASE_DIR}/${package}-${file}")
  string(TOUPPER ${package} capitals)
  if(NOT EXISTS "${archive}" AND NOT FETCHCONTENT_SOURCE_DIR_${capitals})
    message(STATUS "${package} is not installed: fetching ${url}")
    file(DOWNLOAD ${url} "${archive}.part" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
    list(POP_FRONT status failed)
    if(failed)
      message(FATAL_ERROR "${package} is not installed, and ${url} cannot be fetched: ${status}. "
                          "Install it, as with:\n  ${install_command}")
    endif()
    file(RENAME "${archive}.part" "${archive}")
  endif()
  FetchContent_Declare(${package} URL "${archive}" SYSTEM EXCLUDE_FROM_ALL)
  FetchContent_MakeAvailable(${package})
endfunction()

# tilewright_dependency(PACKAGE URL INSTALL_COMMAND [FIND_PACKAGE_ARGUMENT...])
macro(tilewright_dependency package url install_command)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    tilewright_fetch(${package} ${url} "${install_command}")
  endif()
endmacro()
