# taskbag with the fence taken out of its writes to etcd. It proves that the checker can fail.
add_executable(taskbag_unfenced ${PROJECT_SOURCE_DIR}/src/cli/main.cpp unfenced.cpp)
target_link_libraries(taskbag_unfenced PRIVATE taskbag_cli)
set(if_equal _ZN7taskbag4etcd3Txn8if_equalESt17basic_string_viewIcSt11char_traitsIcEES5_)
target_link_options(taskbag_unfenced PRIVATE LINKER:--wrap=${if_equal})
set_property(SOURCE unfenced.cpp PROPERTY COMPILE_DEFINITIONS IF_EQUAL="${if_equal}")
set_property(TARGET taskbag_unfenced PROPERTY RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
