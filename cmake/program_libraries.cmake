find_package(Boost 1.81 REQUIRED COMPONENTS url)
find_package(CLI11 REQUIRED)
find_path(TASKBAG_CURL_HEADERS curl/curl.h REQUIRED) # The library is loaded only where a call is made.

# Static, because every command would pay for loading them, and few read a file.
foreach(reader z pugixml fyaml csv)
  find_library(TASKBAG_LIB_${reader} lib${reader}.a REQUIRED)
  list(APPEND TASKBAG_READERS ${TASKBAG_LIB_${reader}})
endforeach()
foreach(library nghttp2 zstd)
  find_library(TASKBAG_LIB_${library} lib${library}.a REQUIRED)
  list(APPEND TASKBAG_ETCD_LIBRARIES ${TASKBAG_LIB_${library}})
endforeach()
