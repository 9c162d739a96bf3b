// Holds an attempt's result until the server has its outputs in place.
//
// A task that exited with 0 gives all the outputs that can travel, and has failed if any is missing
// or cannot. Any other task gives only its logs. So does one whose offer comes to nothing, in a
// second offer, and it has then failed.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "core/files/worker_dock.hpp"

namespace towline::core {

class Sender {
 public:
  explicit Sender(WorkerDock& dock) : dock_(dock) {}

  void send(pb::Progress result, Workspace workspace);
  // Nobody wants the outputs any more. If the server wants the task after all, it must run again.
  void hurry(const Attempt& attempt);
  void on_answer(const pb::FilesToWorker& answer);
  void on_new_link();
  void offer();

  std::vector<pb::Progress> take_results() { return std::exchange(results_, {}); }
  [[nodiscard]] std::vector<Attempt> results_held() const;
  [[nodiscard]] bool is_empty() const { return parcels_.empty() && results_.empty(); }

 private:
  struct Parcel {
    pb::Progress result;
    Workspace workspace;
    std::uint64_t offer = 1;
    disk::Files files;  // Once they are listed.
    std::deque<pb::FilesToWorker::Pull> pulls;
    bool is_reading = false;
  };

  void pack(const Attempt& attempt);
  void read(const Attempt& attempt);
  void on_trouble(const Attempt& attempt, const pb::FileTrouble& trouble);
  void finish(const Attempt& attempt);
  [[nodiscard]] Parcel* find(const Attempt& attempt, std::uint64_t offer);

  WorkerDock& dock_;
  std::map<Attempt, Parcel> parcels_;
  std::vector<Attempt> to_offer_;
  std::vector<pb::Progress> results_;
};

}  // namespace towline::core
