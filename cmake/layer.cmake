# Makes src/NAME the library taskbag_NAME. Its headers are reached through a directory that holds nothing but a link to
# that folder, so including a layer that was not named under USES fails to compile.
function(taskbag_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${folder} ${view}/${name} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(taskbag_${name} STATIC ${sources})
  target_include_directories(taskbag_${name} PUBLIC $<BUILD_INTERFACE:${view}>
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(taskbag_${name} PUBLIC ${arg_USES})
endfunction()
