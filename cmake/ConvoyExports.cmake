# Writes a linker version script that exports the names in `list`, and hides every other symbol.
#
# The C functions have one version for good. The C++ symbols have the release's, so that the loader refuses a C++ program
# that was built for another.
function(convoy_version_script list script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
  file(STRINGS ${list} names REGEX "^convoy")
  set(c "")
  set(cxx "")
  foreach(name IN LISTS names)
    if(name STREQUAL "convoy::operator<<")
      string(APPEND cxx "  _ZN6convoyls*;\n")
    elseif(name MATCHES "^convoy::(.+)")
      # Mangled names of functions, members, type information and virtual tables. A class's `Impl` stays hidden.
      string(LENGTH ${CMAKE_MATCH_1} length)
      foreach(kind N NK TIN TSN TVN)
        set(start _Z${kind}6convoy${length}${CMAKE_MATCH_1})
        string(APPEND cxx "  ${start}[!4]*; ${start}4[!I]*;\n")
      endforeach()
    else()
      string(APPEND c "  ${name};\n")
    endif()
  endforeach()
  file(CONFIGURE OUTPUT ${script} @ONLY CONTENT [[
CONVOY_C_1 {
global:
@c@local: *;
};
CONVOY_CXX_@PROJECT_VERSION@ {
global:
@cxx@};
]])
endfunction()
