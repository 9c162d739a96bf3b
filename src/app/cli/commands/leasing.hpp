// What the commands about leases have in common.
#pragma once

#include "app/cli/command.hpp"
#include "core/cards/fit.hpp"

namespace towline::app {

// With this machine, and with what proves that a lease is this user's.
pb::Request make_lease_request(const Context& context, pb::LeaseRequest::Verb verb);

// The cards of the lease or the task that this command runs in. None if there is none, or it is
// over.
Result<core::Cards> find_enclosing_cards(Context& context);

// By the signal itself, so that a shell's loop around us ends too.
[[noreturn]] void die_by(int signal);
// On stderr, after the program's name.
void remark(const std::string& text);

}  // namespace towline::app
