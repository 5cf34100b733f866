add_executable(squares squares/squares.cpp)
target_link_libraries(squares PRIVATE taskbag::taskbag)

configure_file(generals/generals.py generals COPYONLY)
