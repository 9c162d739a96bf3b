add_executable(bench_fleet fleet.cpp)
target_link_libraries(bench_fleet PRIVATE towline_app)

add_executable(bench_pack pack.cpp)
target_link_libraries(bench_pack PRIVATE towline_core towline_io)

add_executable(bench_spawn spawn.cpp)
target_link_libraries(bench_spawn PRIVATE Threads::Threads)

# Only bench/run builds it, since it takes a static C library.
add_executable(bench_nap EXCLUDE_FROM_ALL nap.cpp)
target_link_options(bench_nap PRIVATE -static -nostartfiles LINKER:--entry=nap)

add_executable(bench_link link.cpp)
target_compile_options(bench_link PRIVATE ${TOWLINE_WARNINGS})
target_link_libraries(bench_link PRIVATE towline::link)

if(TARGET open_mpi::mpi)
  add_executable(bench_mpi mpi.cpp)
  target_link_libraries(bench_mpi PRIVATE open_mpi::mpi)
endif()

add_custom_target(bench_programs)
get_directory_property(programs BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM programs bench_programs)
add_dependencies(bench_programs towline nvidia-ml ${programs})
