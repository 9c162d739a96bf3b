// Does the disk work of transfers, each piece on a thread. core::DiskQueue bounds how many.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "core/files/disk.hpp"
#include "io/background.hpp"

namespace towline::host {

class Digests;

class Porters {
 public:
  using OnDone = std::function<void(std::uint64_t number, core::disk::Answer)>;

  Porters(const io::EventLoop& loop, OnDone on_done);

  void start(core::disk::Job job);

 private:
  OnDone on_done_;
  std::shared_ptr<Digests> digests_;
  io::Background first_;
  std::list<io::Background> others_;
  std::vector<io::Background*> idle_{&first_};
};

}  // namespace towline::host
