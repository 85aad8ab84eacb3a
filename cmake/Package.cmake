# Defines the CMake package for other projects. find_package(Tilewright) works with either this
# build tree or an installed copy.
include(CMakePackageConfigHelpers)

# The whole compiler is one shared library, so that its users need none of its dependencies.
set(components command tuner driver library emulator host cpu cuda autoscheduler schedules dsl
               runtime)
list(TRANSFORM components PREPEND tilewright_)
add_library(tilewright SHARED include/tilewright.h)
target_link_libraries(tilewright PRIVATE ${components})
string(REPLACE ";" "," whole_archives "WHOLE_ARCHIVE;${components}")
set_target_properties(tilewright PROPERTIES
  LINKER_LANGUAGE CXX
  LINK_LIBRARY_OVERRIDE ${whole_archives}
  # The place of libHalide, relative to an installed wheel.
  INSTALL_RPATH "$ORIGIN/../../halide/lib64")
if(TILEWRIGHT_CPU AND TILEWRIGHT_LINK_PATH_IN_RPATH)
  # CMake omits folders inside the project from the install RPATH, and ./run installs Halide inside
  # the project.
  set_property(TARGET tilewright APPEND PROPERTY INSTALL_RPATH $<TARGET_FILE_DIR:Halide::Halide>)
endif()
target_compile_features(tilewright INTERFACE cxx_std_20)
target_include_directories(tilewright INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}>"
  "$<INSTALL_INTERFACE:include;include/tilewright>")

add_library(tilewright_main STATIC generators/command/generator_main.cpp)
target_link_libraries(tilewright_main PUBLIC tilewright)
set_target_properties(tilewright_main PROPERTIES EXPORT_NAME main)

add_library(Tilewright::tilewright ALIAS tilewright)
add_library(Tilewright::main ALIAS tilewright_main)
include(cmake/TilewrightAddLibrary.cmake)

set(package_files TilewrightConfig.cmake TilewrightAddLibrary.cmake)
foreach(file IN LISTS package_files)
  configure_file(cmake/${file} ${file} COPYONLY)
endforeach()
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
list(APPEND package_files TilewrightConfigVersion.cmake)
list(TRANSFORM package_files PREPEND ${PROJECT_BINARY_DIR}/)

install(TARGETS tilewright tilewright_main EXPORT Tilewright DESTINATION lib)
install(FILES include/tilewright.h DESTINATION include)
install(DIRECTORY dsl schedules DESTINATION include/tilewright FILES_MATCHING PATTERN *.h)
install(FILES autoscheduler/gradient_pair.h DESTINATION include/tilewright/autoscheduler)
install(FILES generators/command/export.h generators/command/parameters.h
        DESTINATION include/tilewright/generators/command)
install(FILES ${package_files} DESTINATION lib/cmake/Tilewright)
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightTargets.cmake
        DESTINATION lib/cmake/Tilewright)
export(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightTargets.cmake)

if(TILEWRIGHT_NOTICES)
  install(DIRECTORY ${TILEWRIGHT_NOTICES}/ DESTINATION third_party_notices)
endif()

# find_package searches the prefix of each folder on PATH. A forwarding file under the Python
# environment's prefix therefore lets it find the wheel whenever that environment is active.
if(SKBUILD AND NOT SKBUILD_STATE STREQUAL editable)
  foreach(file TilewrightConfig.cmake TilewrightConfigVersion.cmake)
    configure_file(cmake/IntoWheel.cmake.in pointers/${file} @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/pointers/${file}
            DESTINATION ${SKBUILD_DATA_DIR}/share/cmake/Tilewright)
  endforeach()
endif()
