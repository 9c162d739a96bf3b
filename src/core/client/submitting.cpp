#include "core/client/submitting.hpp"

#include "core/model/spec.hpp"

namespace towline::core {

pb::Request submit_request(pb::JobSpec spec, GraphFeatures graph) {
  pb::Request request;
  if (spec.task().has_policy() || graph.has_policy || has_gate(spec)) {
    request.mutable_submit_with_policy()->Swap(&spec);
  } else if (spec.task().has_terms() || graph.has_terms) {
    request.mutable_submit_with_terms()->Swap(&spec);
  } else {
    (is_plain(spec) ? request.mutable_submit() : request.mutable_submit_extended())->Swap(&spec);
  }
  return request;
}

bool is_from_an_old_server(const Error& refusal) {
  return refusal.message.contains("too old for this command");
}

}  // namespace towline::core
