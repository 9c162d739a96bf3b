// The desk of an EC2 queue. Its pool deals with EC2; this ties instances to workers and to demand.
#pragma once

#include "core/cloud/pool.hpp"
#include "core/fleet/desk.hpp"

namespace towline::core {

class CloudDesk final : public Desk, Pool::Tenant {
 public:
  CloudDesk(Instant now, Office& office, const QueueRecord& record);

  void on_answer(Now now, const CloudCall& call, const CloudAnswer& answer);

  void start_trial(Now now) override;
  [[nodiscard]] Supply supply(Instant now) const override;
  void follow(Now now, const QueuePlan& plan) override;
  void make_calls(Now now) override;
  void on_worker(Now now, WorkerId worker, const pb::Allocation& allocation) override;
  void on_resumed(Now now) override;
  [[nodiscard]] bool is_gathering() const override;
  void wind_down(Now now) override { pool_.close_down(now, "the server was stopped"); }
  [[nodiscard]] bool is_clear() const override;
  [[nodiscard]] bool is_busy() const override { return pool_.is_busy(); }
  [[nodiscard]] std::vector<std::string> leftovers() const override;

 private:
  void store(Now now, pb::Queue queue) override;
  void store(Now now, pb::Allocation instance) override;
  void call(CloudCall call) override;
  void note(Level level, std::string text) override;
  void complain(Now now, std::string error) override { record_complaint(now, std::move(error)); }
  [[nodiscard]] Pool::Presence presence_on(const pb::Allocation& instance) const override;

  void direct_crew(Now now, const pb::Allocation& instance);
  void shed_excess(Now now);
  [[nodiscard]] std::uint32_t most_booting() const;
  [[nodiscard]] Instant free_at(Instant now) const;

  void explain(Now now, const QueuePlan& plan, pb::QueueInfo& info) const override;
  [[nodiscard]] std::string explain_hold(Instant now) const;

  Pool pool_;
};

}  // namespace towline::core
