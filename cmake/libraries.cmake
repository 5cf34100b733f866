# What the library links. The program also needs those of program_libraries.cmake.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(Boost_USE_STATIC_LIBS ON) # Each shared C++ library adds to the start of every command.
find_package(Boost 1.81 REQUIRED COMPONENTS json)
find_package(fmt REQUIRED)
find_package(SQLite3 REQUIRED)
set(OPENSSL_USE_STATIC_LIBS ON)
find_package(OpenSSL 3 REQUIRED)
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_library(TASKBAG_LIB_msgpuck libmsgpuck.a REQUIRED)
find_library(TASKBAG_LIB_rabbitmq librabbitmq.a REQUIRED)
