#include "core/model/holdings.hpp"

#include "unit/property.hpp"

namespace towline::core {
namespace {

using Plain = std::map<TaskKey, Holding>;

// The highest ids are among them, since runs end there.
TaskKey any_key() {
  const auto task = static_cast<std::uint32_t>(*rc::gen::inRange(-6, 6));
  return {JobId{*rc::gen::inRange(1U, 3U)}, TaskId{task}};
}

void change_both(Holdings& holdings, Plain& plain) {
  TaskKey key = any_key();
  if (!plain.contains(key)) {
    const Holding holding{.instance = *rc::gen::inRange(0U, 2U)};
    const TaskKey first = key;
    std::uint32_t tasks = 0;
    do {
      plain[key] = holding;
      ++tasks;
      key.task = successor(key.task);
    } while (key.task != TaskId{} && !plain.contains(key) && *rc::gen::arbitrary<bool>());
    holdings.add(first, holding, tasks);
  } else if (*rc::gen::arbitrary<bool>()) {
    holdings.set_counted(key, plain[key].is_counted = !plain[key].is_counted);
  } else {
    holdings.erase(key);
    plain.erase(key);
  }
}

TEST(Holdings, AgreeWithAnEntryForEachTask) {
  for_all([] {
    Holdings holdings;
    Plain plain;
    for (int step = 0; step < 40; ++step) {
      change_both(holdings, plain);
      Plain listed;
      for (const JobId job : holdings.jobs()) {
        for (const auto& [key, holding] : holdings.of(job)) listed[key] = holding;
      }
      const TaskKey key = any_key();
      RC_ASSERT_FALSE(listed != plain || holdings.size() != plain.size());
      RC_ASSERT((holdings.find(key) != nullptr) == plain.contains(key));
    }
  });
}

}  // namespace
}  // namespace towline::core
