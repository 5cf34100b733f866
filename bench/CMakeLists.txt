pkg_check_modules(rabbitmq REQUIRED IMPORTED_TARGET librabbitmq)
file(GLOB sources CONFIGURE_DEPENDS peer_load/*.cpp)
add_executable(peer_load ${sources})
target_link_libraries(peer_load PRIVATE taskbag_os PkgConfig::rabbitmq)

add_executable(sharing_load sharing_load.cpp)
target_link_libraries(sharing_load PRIVATE taskbag_dispatch taskbag_workflow)
