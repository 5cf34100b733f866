find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# tests/unit/LAYER holds the tests of src/LAYER, and becomes the program LAYER_test.
add_custom_target(unit_tests)
file(GLOB layers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(layer ${layers})
  file(GLOB sources CONFIGURE_DEPENDS unit/${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_include_directories(${layer}_test PRIVATE unit)
    target_compile_definitions(${layer}_test PRIVATE TASKBAG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_compile_options(${layer}_test PRIVATE -O0)
    target_link_libraries(${layer}_test PRIVATE taskbag_${layer} GTest::gmock_main rapidcheck)
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
    # The same cases each time. Run the program by itself to try new ones.
    set_property(TEST ${layer} PROPERTY ENVIRONMENT RC_PARAMS=seed=1)
    add_dependencies(unit_tests ${layer}_test)
  endif()
endforeach()

# The server is tested through its real client.
target_link_libraries(server_test PRIVATE taskbag_library)
target_link_libraries(rpc_test PRIVATE taskbag_server)
target_link_libraries(library_test PRIVATE taskbag_server)
target_link_libraries(rabbit_test PRIVATE taskbag_rpc taskbag_server)

add_custom_target(threaded_tests DEPENDS library_test rpc_test)
set_property(TEST library rpc PROPERTY LABELS threaded)
