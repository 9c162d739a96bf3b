#include "host/files/porters.hpp"

#include "base/containers.hpp"
#include "host/files/furnishing.hpp"
#include "host/files/listing.hpp"
#include "host/files/parts.hpp"
#include "host/process/task_dir.hpp"

namespace towline::host {
namespace {

core::disk::Answer carry_out_any(const core::disk::Work& work, Digests& digests) {
  return std::visit(
      Overloaded{[&](const core::disk::List& list) { return carry_out(list, digests); },
                 [](const core::disk::Remove& remove) {
                   remove_tree(remove.tree);
                   return core::disk::Answer{};
                 },
                 [](const auto& other) { return carry_out(other); }},
      work);
}

}  // namespace

Porters::Porters(const io::EventLoop& loop, OnDone on_done)
    : on_done_(std::move(on_done)), digests_(std::make_shared<Digests>()), first_(loop) {}

void Porters::start(core::disk::Job job) {
  if (idle_.empty()) idle_.push_back(&others_.emplace_back(&first_));
  io::Background* thread = idle_.back();
  idle_.pop_back();
  thread->run(
      [work = std::move(job.work), digests = digests_] { return carry_out_any(work, *digests); },
      [this, thread, number = job.number](core::disk::Answer answer) {
        idle_.push_back(thread);
        on_done_(number, std::move(answer));
      });
}

}  // namespace towline::host
