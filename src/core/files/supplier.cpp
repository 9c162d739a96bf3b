#include "core/files/supplier.hpp"

#include "base/containers.hpp"

namespace towline::core {

void Supplier::on_request(WorkerId worker, const pb::FilesFromWorker& request) {
  const Attempt attempt = attempt_from(request.attempt());
  const auto reply = [this, worker, attempt, number = request.number(), lists = request.has_list()](
                         Instant /*now*/, disk::Answer answer) {
    pb::FilesToWorker& message = dock_.answer(worker, attempt, number);
    if (!answer) {
      *message.mutable_trouble() = std::move(answer).error();
    } else if (lists) {
      *message.mutable_listing() = std::move(answer->manifest);
    } else {
      message.set_data(std::move(answer->data));
    }
  };
  auto work = work_for(worker, request);
  if (!work) return reply({}, std::unexpected(std::move(work).error()));
  dock_.disk.add(attempt.job, *std::move(work), reply);
}

std::expected<disk::Work, pb::FileTrouble> Supplier::work_for(WorkerId worker,
                                                              const pb::FilesFromWorker& request) {
  const Attempt attempt = attempt_from(request.attempt());
  const Order* known = find_in(orders_, attempt);
  if (known == nullptr || known->worker != worker) {
    FilePlan plan = TRY(dock_.plan_for(worker, attempt));
    orders_[attempt] = {worker, std::move(plan.inputs)};
  }
  const std::vector<Root>& roots = orders_.at(attempt).roots;
  if (request.has_list()) return disk::List{roots};

  const pb::FilesFromWorker::Read& read = request.read();
  if (read.root() >= roots.size() || !is_plain_path(read.path()) ||
      read.size() > dock_.chunk_bytes || read.offset() > limits::kFileBytes) {
    return std::unexpected(make_trouble(pb::FileTrouble::LASTING,
                                        "the worker asked for something that is not an input"));
  }
  return disk::Read{
      {{roots[read.root()].path, read.path(), read.offset(), read.size(), read.stamp()}}};
}

std::optional<std::string> Supplier::why_waiting(TaskKey first, TaskKey last) const {
  const auto order = orders_.lower_bound({first.job, first.task});
  if (order == orders_.end() || order->first.key() > last) return std::nullopt;
  return fmt::format("the inputs of task {} are on their way to worker {}", raw(order->first.task),
                     raw(order->second.worker));
}

}  // namespace towline::core
