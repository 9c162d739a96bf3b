// Workers, their hardware and their stream files, as tables.
#pragma once

#include "app/cli/views/view.hpp"

namespace towline::app {

void print_worker_list(Console& console, View::Workers workers);
void print_worker_records(Console& console, View::Workers workers, bool with_load);
void print_hardware(Console& console, const pb::Hardware& hardware);
void print_stream_summary(Console& console, const std::string& path,
                          const core::StreamSummary& summary);

}  // namespace towline::app
