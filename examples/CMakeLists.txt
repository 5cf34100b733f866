foreach(example squares primes calculator github-stars ski-resort)
  add_executable(${example} ${example}/${example}.cpp)
  target_link_libraries(${example} PRIVATE taskbag::taskbag)
  # As a user's -Wextra has it: leaving out an option must not warn.
  target_compile_options(${example} PRIVATE -Wmissing-field-initializers)
endforeach()

configure_file(generals/generals.py generals COPYONLY)
