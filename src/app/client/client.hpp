// The client library: requests to the server of a directory. One thread at a time.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "app/client/locator.hpp"
#include "app/client/submission.hpp"
#include "base/id_set.hpp"
#include "base/ids.hpp"
#include "core/model/lease.hpp"
#include "io/event_loop.hpp"
#include "node/client_node.hpp"

namespace towline::link {
class Transport;
}

namespace towline::app {

struct JobList {
  std::vector<pb::JobInfo> jobs;
  std::string server_uid;
};

// What a watch tells its owner, all on the calling thread.
struct Watcher {
  std::function<void(const pb::Reply::Status&)> on_status;
  std::function<void(pb::Output)> on_output;  // If set, the watch follows the jobs' output.
  std::function<void(const pb::Notice&)> on_notice;
  // After every turn of the loop, and at least four times a second. False ends the watch.
  std::function<bool()> on_turn;
  bool without_close = false;  // An open job counts as ended whenever all its tasks have.
};

class Client {
 public:
  // How long an outage may last, once the server has been reached.
  static constexpr Duration kHasty = 10s;
  static constexpr Duration kPatient = core::kDefaultReconnectTimeout;

  Client(io::EventLoop& loop, const host::ServerDir& dir, Wake wake);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  Result<pb::ServerInfo> describe_server();
  Result<> stop_server();
  // Only a background server does, and only if it has nothing to do.
  Result<> send_to_sleep();
  // Returns once the new server answers.
  Result<> restart_server();
  // It is the server that writes the file.
  Result<> dump_server(const std::string& path);

  Result<Submitted> submit(Submission submission);
  Result<JobList> list_jobs(const pb::Selector& jobs, bool details);
  Result<std::vector<pb::SubmitInfo>> list_submits(JobId job);
  Result<> for_each_page(pb::Request::ListTasks request,
                         const std::function<Result<>(const pb::Reply::Tasks&)>& visit);
  Result<std::vector<pb::WorkerInfo>> list_workers(const pb::Selector& workers,
                                                   Duration patience = kHasty);
  // All that have not left.
  Result<std::vector<pb::WorkerInfo>> list_present_workers(Duration patience = kHasty);

  // Each gives, for each id, how many tasks, jobs or workers it affected.
  using Counts = std::vector<std::uint64_t>;
  Result<Counts> cancel(const std::vector<JobId>& jobs, const std::string& reason);
  Result<> cancel(Token job, const std::string& reason);
  Result<Counts> forget(const std::vector<JobId>& jobs);
  Result<Counts> close(const std::vector<JobId>& jobs);
  Result<Counts> stop_workers(const std::vector<WorkerId>& workers);
  // Gives how many tasks or workers it affected.
  Result<std::uint64_t> steer(pb::Request::Steer order);
  Result<pb::Reply::Reasons> why(JobId job, std::optional<std::uint32_t> task = {});

  // Waits for the jobs to end, through outages and restarts. Gives the last status that it saw.
  Result<pb::Reply::Status> watch(const std::vector<JobId>& jobs, const Watcher& watcher);
  void send_receipts(pb::Receipts receipts) { node::send_receipts(uplink_, std::move(receipts)); }
  [[nodiscard]] const std::optional<core::Outage>& outage() const { return caller_.outage(); }

  // It is asked at least four times a second, and its error ends the call or the watch.
  void heed(std::function<Result<>()> interruption) { interruption_ = std::move(interruption); }

  // From now on, every request sits out an outage as a watch does, and a full disk.
  void be_patient() {
    is_patient_ = true;
    caller_.sit_out_full_disks();
  }

  // Keeps the link alive meanwhile.
  void pause(Duration span);
  // The same, but only until the loop has had something to do.
  void wait(Deadline deadline);

  Result<pb::Reply> call(pb::Request request, Duration patience = kHasty);
  // `on_turn` gets each interim reply, and null at least four times a second.
  Result<pb::Reply> follow(pb::Request request, Duration patience,
                           const std::function<void(const pb::Reply*)>& on_turn);

 private:
  Result<std::vector<pb::WorkerInfo>> fetch_workers(pb::Request request, Duration patience);
  Result<> stage(pb::Part part, pb::JobSpec& spec);
  Result<> stage_entries(pb::JobSpec& spec);
  // `field` is the list of ids in `request`.
  template <class Id>
  Result<Counts> change(const pb::Request& request,
                        google::protobuf::RepeatedField<std::uint32_t>& field,
                        const std::vector<Id>& ids);

  [[nodiscard]] Error with_remedy(Error error) const;

  host::ServerDir dir_;
  std::unique_ptr<link::Transport> transport_;
  node::Uplink uplink_;
  core::Caller caller_;
  std::function<Result<>()> interruption_;
  bool is_patient_ = false;
};

Token make_token();

pb::Selector select_all();
pb::Selector select_ids(const IdSet& ids);
pb::Selector select_id(std::uint32_t id);

}  // namespace towline::app
