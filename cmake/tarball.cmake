# cpack reads this for each generator. The library is left out, since it needs the builder's development packages.
if(CPACK_GENERATOR STREQUAL TGZ)
  list(TRANSFORM CPACK_INSTALL_CMAKE_PROJECTS REPLACE ^ALL$ program)
endif()
