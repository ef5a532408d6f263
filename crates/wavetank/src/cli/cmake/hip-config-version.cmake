# Any version up to that of the headers will do.

execute_process(COMMAND "${CMAKE_CURRENT_LIST_DIR}/../../../bin/hipconfig" --version OUTPUT_VARIABLE _hip_version ERROR_QUIET)
string(REGEX MATCH "^[0-9.]+" PACKAGE_VERSION "${_hip_version}")
if(NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
