file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema ${schemas})
  cmake_path(GET schema STEM name)
  list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.h)
endforeach()

add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} ${schemas}
  DEPENDS ${schemas}
  COMMENT "Generating message classes")

add_library(towline_proto STATIC ${generated})
target_include_directories(towline_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(towline_proto PUBLIC protobuf::libprotobuf-lite)
towline_make_shareable(towline_proto)
