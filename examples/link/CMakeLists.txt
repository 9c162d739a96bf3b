cmake_minimum_required(VERSION 3.16)
project(shout LANGUAGES CXX)

if(NOT TARGET towline::link)  # It is there already when this is built as a part of Towline.
  find_package(towline 0.1 REQUIRED)
endif()

add_executable(shout shout.cpp)
target_link_libraries(shout PRIVATE towline::link)
