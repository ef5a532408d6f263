# What enable_language(HIP) looks for.

include("${CMAKE_CURRENT_LIST_DIR}/../hip-common.cmake")
if(_hip_status EQUAL 0)
  _hip_add_host_target(hip-lang::device)
  set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
endif()
