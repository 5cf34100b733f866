find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(Boost_USE_STATIC_LIBS ON) # Each shared C++ library adds to the start of every command.
find_package(Boost 1.81 REQUIRED COMPONENTS json)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(SQLite3 REQUIRED)
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# Static, because every command would pay for loading them, and few read a file.
foreach(reader z pugixml fyaml csv)
  find_library(TASKBAG_LIB_${reader} lib${reader}.a REQUIRED)
  list(APPEND TASKBAG_READERS ${TASKBAG_LIB_${reader}})
endforeach()
