get_property(tilewright_languages GLOBAL PROPERTY ENABLED_LANGUAGES)
if(NOT "CXX" IN_LIST tilewright_languages)
  enable_language(CXX)  # Ops are written in C++, even for a program in C.
endif()
unset(tilewright_languages)

include("${CMAKE_CURRENT_LIST_DIR}/TilewrightTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TilewrightAddLibrary.cmake")
