// Starting the background server. Any number of commands may try at once; one does it.
#pragma once

#include "host/store/server_dir.hpp"

namespace towline::app {

bool has_background_run(const host::ServerDir& dir);
bool is_asleep(const host::ServerDir& dir);
// Like is_asleep, once whoever is starting a server there has done so.
bool stays_asleep(const host::ServerDir& dir);

// Starts the server of a background run if it is not up, and waits until it listens.
Result<> wake_if_asleep(const host::ServerDir& dir);

// Likewise, and begins a background run if the directory has no run at all.
Result<> ensure_server(const host::ServerDir& dir);

// For the background server: releases whoever started it, and sends stderr to the log from now on.
Result<> announce_awake(const host::ServerDir& dir);

}  // namespace towline::app
