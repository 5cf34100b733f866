# Leaves the program needing only glibc and libgcc, so that the one file runs on other distributions. The shared
# libraries that the layers name then supply nothing, and --as-needed drops them.
add_library(taskbag_portable OBJECT cmake/portable.cpp)
target_link_libraries(taskbag_portable PRIVATE fmt::fmt)
foreach(library sqlite3 xxhash)
  find_library(TASKBAG_LIB_${library} lib${library}.a REQUIRED)
  target_link_libraries(taskbag_portable INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,${TASKBAG_LIB_${library}}>)
endforeach()
target_link_options(taskbag_portable INTERFACE -static-libstdc++ LINKER:--as-needed LINKER:--wrap=arc4random)
