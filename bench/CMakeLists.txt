file(GLOB sources CONFIGURE_DEPENDS peer_load/*.cpp)
add_executable(peer_load ${sources})
target_link_libraries(peer_load PRIVATE taskbag_os)
