file(GLOB schemas CONFIGURE_DEPENDS *.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME_WE)
  add_custom_command(
    OUTPUT ${generated}/proto/${name}.pb.cc ${generated}/proto/${name}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated} ${schema}
    DEPENDS ${schema} model.proto)
  list(APPEND sources ${generated}/proto/${name}.pb.cc)
endforeach()

add_library(taskbag_proto STATIC ${sources})
target_include_directories(taskbag_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(taskbag_proto PUBLIC protobuf::libprotobuf-lite)
