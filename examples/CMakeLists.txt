foreach(example squares primes calculator github-stars ski-resort)
  add_executable(${example} ${example}/${example}.cpp)
  target_link_libraries(${example} PRIVATE taskbag::taskbag)
endforeach()

configure_file(generals/generals.py generals COPYONLY)
