file(GLOB sources CONFIGURE_DEPENDS peer_load/*.cpp)
add_executable(peer_load ${sources})
target_link_libraries(peer_load PRIVATE taskbag_os ${TASKBAG_LIB_rabbitmq} OpenSSL::SSL)

add_executable(sharing_load sharing_load.cpp)
target_link_libraries(sharing_load PRIVATE taskbag_dispatch taskbag_workflow)
