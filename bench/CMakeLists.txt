file(GLOB sources CONFIGURE_DEPENDS peer_load/*.cpp)
add_executable(peer_load ${sources})
target_link_libraries(peer_load PRIVATE taskbag_os ${TASKBAG_LIB_rabbitmq} OpenSSL::SSL)

add_executable(sharing_load sharing_load.cpp)
target_link_libraries(sharing_load PRIVATE taskbag_dispatch taskbag_workflow)

add_executable(worker_load worker_load.cpp)
target_link_libraries(worker_load PRIVATE taskbag_worker)

add_executable(library_load library_load.cpp)
target_link_libraries(library_load PRIVATE taskbag::taskbag taskbag_os)
