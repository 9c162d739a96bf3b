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
  const io::EventLoop& loop_;
  OnDone on_done_;
  std::shared_ptr<Digests> digests_;
  std::list<io::Background> threads_;
  std::vector<io::Background*> idle_;
};

}  // namespace towline::host
