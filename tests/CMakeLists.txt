include(GoogleTest)

add_library(hanging_sync MODULE lab/hanging_sync.cpp)
add_library(nvidia-ml MODULE lab/fake_nvml.cpp)
set_target_properties(nvidia-ml PROPERTIES SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY fake_driver)
add_library(no_threads MODULE lab/no_threads.cpp)
target_link_libraries(no_threads PRIVATE ${CMAKE_DL_LIBS})
if(TARGET open_mpi::mpi)
  add_executable(mpi_exchange lab/ranks/exchange.cpp)
  target_link_libraries(mpi_exchange PRIVATE open_mpi::mpi)
endif()

add_executable(link_peer lab/link_peer/load.cpp lab/link_peer/main.cpp lab/link_peer/traffic.cpp)
target_include_directories(link_peer PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(link_peer PRIVATE ${TOWLINE_WARNINGS})
target_link_libraries(link_peer PRIVATE towline::link fmt::fmt)

file(GLOB sim_sources CONFIGURE_DEPENDS sim/*.cpp)
list(FILTER sim_sources EXCLUDE REGEX "(_test|/main)\\.cpp$")
add_library(towline_sim STATIC ${sim_sources})
target_include_directories(towline_sim PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(towline_sim PUBLIC towline_node)
towline_precompile(towline_sim MESSAGES)
add_library(campaign OBJECT sim/main.cpp)
target_link_libraries(campaign PRIVATE towline_sim)

add_library(fuzz_targets STATIC fuzz/binary_targets.cpp fuzz/text_targets.cpp)
target_include_directories(fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fuzz_targets PUBLIC towline_app)
add_library(fuzz_entry OBJECT fuzz/main.cpp)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)
if(TOWLINE_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry -fsanitize=fuzzer)
endif()

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*.cpp sim/*_test.cpp)
add_executable(unit_tests ${unit_tests} fuzz/targets_test.cpp)
target_link_libraries(unit_tests PRIVATE towline_sim fuzz_targets GTest::gtest_main rapidcheck ZLIB::ZLIB)
# They take longer to optimize than to run. With sanitizers, -O0 compiles more slowly than -Og.
if(NOT TOWLINE_SANITIZE)
  target_compile_options(unit_tests PRIVATE -O0)
endif()
towline_precompile(unit_tests MESSAGES <gtest/gtest.h> <rapidcheck.h>)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_executable(simulate $<TARGET_OBJECTS:campaign>)
target_link_libraries(simulate PRIVATE towline_sim)
set(seeds 1000)
if(TOWLINE_SANITIZE)
  set(seeds 100)  # It is ten times slower.
endif()
add_test(NAME Simulation.FirstSeeds COMMAND simulate 0 ${seeds})

# mutant(<name> <file under src> <text> <replacement> <what the simulation must then report>)
#
# Proves that the simulation can fail: it is linked with one safeguard cut out of a copy of a file.
function(mutant name file text replacement expected)
  set(original ${PROJECT_SOURCE_DIR}/src/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  # The copy can only stand in for an object that holds nothing else.
  set_source_files_properties(${original} TARGET_DIRECTORY towline_core PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  file(READ ${original} source)
  string(REPLACE "${text}" "${replacement}" mutated "${source}")
  file(GENERATE OUTPUT mutants/${name}.cpp CONTENT "${mutated}")
  add_executable(mutant_${name} $<TARGET_OBJECTS:campaign> ${CMAKE_CURRENT_BINARY_DIR}/mutants/${name}.cpp)
  target_link_libraries(mutant_${name} PRIVATE towline_sim)
  target_compile_options(mutant_${name} PRIVATE -O0)
  set_target_properties(mutant_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY mutants EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME Simulation.Catches.${name} COMMAND mutant_${name} 0 2000)
  set_tests_properties(Simulation.Catches.${name} PROPERTIES PASS_REGULAR_EXPRESSION "fails: ${expected}")
endfunction()

mutant(acknowledging_before_sync core/server/workers.cpp
  "if (has_results) tell(worker, std::move(recorded))"
  "if (has_results) commits_.send_now({*roster_.contacts().at(worker).peer, recorded})"
  "promise 1")
mutant(never_waiting_for_sync core/server/commit_queue.cpp
  "goes_anyway = trouble_ && message.if_stuck == IfStuck::go" "goes_anyway = true"
  "promise 1")
mutant(requeueing_within_the_lease core/server/roster.cpp
  "requeue_after(worker.config)" "lease_of(worker.config) / 2"
  "promise [23]")
mutant(lending_a_node_twice core/schedule/spot.cpp
  "seat.worker->gang_size() > 0 || seat.worker->guest" "seat.worker->gang_size() > 0 && !seat.worker->loan"
  "a node was given out twice")
mutant(ignoring_dependencies core/model/dependencies.cpp
  "unfinished = static_cast<std::uint32_t>(deps.size())" "unfinished = deps.empty() ? 0 : 1"
  ".* ran before its dependency")
mutant(outrunning_a_lost_attempts_rename core/files/receiver.cpp
  "overdue_.insert(attempt)" "overdue_.clear()"
  "an older attempt has replaced")
mutant(trusting_a_written_chunk link/protocol/traffic.cpp
  "link.stream(item.channel).outbox.send_again(item.number)" "std::ignore = item"
  ".*(is stuck|never arrived|was lost)")
mutant(launching_before_the_intent_is_synced core/server/provisioning.cpp
  "commits_.send_when_durable(std::move(message))" "commits_.send_now(std::move(message))"
  "promise 5")
mutant(trusting_a_fresh_list core/fleet/batch/tracking.cpp
  "began_at - tuning_.lag" "began_at"
  "promise [35]")
mutant(taking_absence_for_death core/cloud/listing.cpp
  "watch.absences >= 2 && as_of >= watch.listed_at + info_timeout()" "watch.absences >= 2"
  "a healthy instance")
mutant(dropping_an_order_in_doubt core/cloud/ordering.cpp
  "has(FaultKind::unknown) || has(FaultKind::repeated)" "has(FaultKind::repeated)"
  "(promise 5|queue . is over its cap)")
mutant(counting_only_booted_instances core/fleet/cloud_desk.cpp
  "worker_cap(record_.limits()), pool_.size()" "worker_cap(record_.limits()), instances.idle"
  "queue . is over its cap")
mutant(charging_only_what_is_allocated core/cards/fit.cpp
  "std::max(holder.declared(), holder.measured())" "holder.measured()"
  "card . of .* is overcommitted")
mutant(draining_what_is_pinned core/schedule/card_choice.cpp
  "!holder.is_pinned()" "!holder.is_expected()"
  "a pinned holder was drained")
