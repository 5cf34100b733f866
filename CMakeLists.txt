cmake_minimum_required(VERSION 3.25)
project(taskbag VERSION 0.1.0 LANGUAGES CXX)

option(TASKBAG_TESTS "Build the tests" OFF)
option(TASKBAG_BENCH "Build the benchmarks' load generators" OFF)
set(TASKBAG_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/libraries.cmake)
include(cmake/layer.cmake)

add_subdirectory(proto)

# From the bottom up. A layer can include only the layers that it names here.
taskbag_layer(os USES fmt::fmt PkgConfig::xxhash Threads::Threads SQLite::SQLite3)
taskbag_layer(net USES taskbag_os taskbag_proto Boost::headers)
taskbag_layer(journal USES taskbag_os SQLite::SQLite3)
taskbag_layer(store USES taskbag_os taskbag_proto SQLite::SQLite3)
taskbag_layer(bag USES taskbag_os taskbag_proto Boost::headers)
taskbag_layer(workflow USES taskbag_os taskbag_proto Boost::headers ${TASKBAG_READERS})
taskbag_layer(dispatch USES taskbag_bag)
taskbag_layer(client USES taskbag_net taskbag_bag)
taskbag_layer(server USES taskbag_dispatch taskbag_workflow taskbag_journal taskbag_store taskbag_net)
taskbag_layer(worker USES taskbag_client taskbag_workflow)
add_library(taskbag::taskbag ALIAS taskbag_client)

if(TASKBAG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TASKBAG_BENCH)
  add_subdirectory(bench)
endif()
