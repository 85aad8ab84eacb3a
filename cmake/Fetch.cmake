# Uses a dependency's installed copy if there is one, and otherwise downloads a pinned release.
include(FetchContent)

# Downloads the archive at URL, checks its SHA256 and adds it to the build. FetchContent could do the download itself,
# but its failure is a page of log that does not tell the user what to install.
function(tilewright_fetch package url sha256 install_command)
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
  FetchContent_Declare(${package} URL "${archive}" URL_HASH SHA256=${sha256} SYSTEM EXCLUDE_FROM_ALL)
  FetchContent_MakeAvailable(${package})
endfunction()

# tilewright_dependency(PACKAGE URL SHA256 INSTALL_COMMAND [FIND_PACKAGE_ARGUMENT...])
macro(tilewright_dependency package url sha256 install_command)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    tilewright_fetch(${package} ${url} ${sha256} "${install_command}")
  endif()
endmacro()
