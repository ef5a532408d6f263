# What both of the HIP packages start with: where the headers and the library are, and the target for host code.

get_filename_component(_hip_root "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
foreach(_hip_question include-folder library-folder rtc-folder version)
  execute_process(
    COMMAND "${_hip_root}/bin/hipconfig" --${_hip_question}
    OUTPUT_VARIABLE _hip_${_hip_question}
    ERROR_VARIABLE _hip_problem
    RESULT_VARIABLE _hip_status)
  if(NOT _hip_status EQUAL 0)
    set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
    set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "${_hip_problem}")
    return()
  endif()
endforeach()

# The packages of libraries such as hipCUB lie beside the headers. These two come first.
get_filename_component(_hip_headers "${_hip_include-folder}" REALPATH)
list(APPEND CMAKE_PREFIX_PATH "${_hip_root}" "${_hip_headers}/..")
list(APPEND CMAKE_LIBRARY_PATH "${_hip_library-folder}" "${_hip_rtc-folder}")

# Linking by a flag keeps wavetank's folder out of the program's run path.
function(_hip_add_host_target name)
  if(NOT TARGET ${name})
    add_library(${name} INTERFACE IMPORTED)
    set_target_properties(${name} PROPERTIES
      INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__
      INTERFACE_INCLUDE_DIRECTORIES "${_hip_include-folder}"
      INTERFACE_LINK_OPTIONS "-L${_hip_library-folder};-L${_hip_rtc-folder};LINKER:--allow-shlib-undefined"
      INTERFACE_LINK_LIBRARIES amdhip64)
  endif()
endfunction()
