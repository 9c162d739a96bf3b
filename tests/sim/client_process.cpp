#include "sim/client_process.hpp"

#include "base/containers.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "core/model/spec.hpp"
#include "node/roles.hpp"
#include "sim/worker_process.hpp"

namespace towline::sim {

ClientProcess::ClientProcess(Network& network, Referee& referee, Errand errand)
    : Process(network, node::kClientRole),
      referee_(referee),
      errand_(std::move(errand)),
      uplink_(now().instant, endpoint, node::kClientDialOptions) {
  if (errand_.worker_to_stop) {
    steps_.emplace_back().mutable_stop_workers()->add_workers(raw(*errand_.worker_to_stop));
  }
  if (timeline.random.one_in(2)) caller_.sit_out_full_disks();
  plan(errand_.first);
  ask();
}

void ClientProcess::plan(Submission submission) {
  pb::JobSpec& spec = submission.spec;
  spec.set_token(timeline.random.nonzero());
  spec.set_into_job(raw(job_));
  for (pb::Part& part : submission.parts) {
    part.set_token(spec.token());
    part.set_number(spec.parts());
    spec.set_parts(spec.parts() + 1);
    tasks_ += part.tasks().size();
    *steps_.emplace_back().mutable_stage() = std::move(part);
  }
  tasks_ += core::validate(spec).value().size();
  *steps_.emplace_back().mutable_submit_extended() = std::move(spec);
}

void ClientProcess::on_submitted(JobId job) {
  const core::Job* stored =
      referee_.durable().job_with(Token{steps_.front().submit_extended().token()});
  require(stored != nullptr && stored->id == job, "promise 1: job {} is not ours", raw(job));
  if (std::exchange(job_, job) == job) return timeline.probe("tasks added to an open job");

  for (const Submission& addition : errand_.additions) {
    plan(addition);
    if (errand_.cancels_midway) steps_.emplace_back().mutable_cancel()->add_jobs(raw(job));
  }
  if (errand_.first.spec.opens()) steps_.emplace_back().mutable_close()->add_jobs(raw(job));
  if (!errand_.cancel_after) return;
  timeline.after(*errand_.cancel_after, [this] {
    post([this] {
      is_cancel_due_ = true;
      if (!has_ended_ && steps_.empty()) ask();
    });
  });
}

void ClientProcess::ask() {
  pb::Request request;
  if (!steps_.empty()) {
    request = steps_.front();
  } else if (has_ended_) {
    request.mutable_forget()->add_jobs(raw(job_));
  } else if (is_cancel_due_) {
    request.mutable_cancel()->add_jobs(raw(job_));
  } else {
    request.mutable_watch()->add_jobs(raw(job_));
    request.mutable_watch()->set_follow_output(core::is_relayed(errand_.first.spec.task()));
  }
  if (request.has_cancel()) referee_.on_cancel_requested(job_);
  asked_ = request.what_case();
  caller_.call(now().instant, std::move(request), core::kDefaultReconnectTimeout);
}

void ClientProcess::step() {
  node::Answers answers = node::step_client(now().instant, uplink_, caller_);
  for (pb::Reply& reply : answers.interim) {
    if (reply.has_output()) on_output(std::move(*reply.mutable_output()));
  }
  if (answers.final && caller_.disk_trouble()) timeline.probe("full disk sat out");
  if (answers.final) on_answer(*answers.final);
}

void ClientProcess::on_answer(const Result<pb::Reply>& reply) {
  if (!reply) {
    timeline.trace("client of job {}: {}", raw(job_), reply.error().message);
    if (reply.error().message.starts_with("the job was not accepted")) {
      timeline.probe("submit refused");
    }
    return timeline.after(timeline.random.between(100ms, 1s), [this] { post([this] { ask(); }); });
  }
  if (!steps_.empty()) {
    if (reply->has_submitted()) on_submitted(JobId{reply->submitted()});
    steps_.pop_front();
  } else if (asked_ == pb::Request::kCancel || asked_ == pb::Request::kWatch) {
    referee_.on_said_to_be_over(job_);
    has_ended_ = true;
    check_job();
  }
  if (asked_ == pb::Request::kForget || (has_ended_ && !errand_.forgets)) return exit();
  post([this] { ask(); });
}

void ClientProcess::on_output(pb::Output output) {
  const int pieces = output.pieces_size();
  core::PieceFilter::Delivery delivery = filter_.accept(std::move(output));
  if (std::cmp_less(delivery.pieces.size(), pieces)) timeline.probe("output sent again");
  for (const pb::Piece& piece : delivery.pieces) {
    printed_[core::attempt_from(piece.attempt())] += piece.data();
  }
  node::send_receipts(uplink_, std::move(delivery.receipts));
}

void ClientProcess::check_job() const {
  const core::Job& job = referee_.durable().jobs().at(job_);
  if (job.rounds > 0) timeline.probe("job retried");
  if (job.rounds > 0 && job.unfinished() > 0) return;
  if (job.gate.aborted_by() != 0) timeline.probe("job aborted by another");
  require(referee_.may_be_canceled(job_) || job.count(pb::CANCELED) == 0,
          "job {} was canceled unasked", raw(job_));
  require(job.has_ended() && tasks_ == job.count(pb::FINISHED) + job.count(pb::FAILED) +
                                           job.count(pb::CANCELED) + job.count(pb::ABORTED),
          "job {} has not ended with just the tasks that were submitted", raw(job_));
  referee_.check_aborts(job);
  if (job.count(pb::ABORTED) > 0) timeline.probe("tasks aborted");
  if (!job.is_relayed()) return;
  const core::TaskTable& tasks = job.submit(0).tasks;
  for (std::uint32_t position = 0; position < tasks.touched(); ++position) {
    if (tasks.at(position).state != pb::FINISHED) continue;
    const Attempt attempt{job_, job.id_at({0, position}), tasks.at(position).instance};
    const std::string* printed = find_in(printed_, attempt);
    require((printed != nullptr ? *printed : "") == output_of(attempt),
            "the output of {}@{} was not printed once and whole", raw(job_), raw(attempt.task));
  }
}

}  // namespace towline::sim
