// What a submit may do, but probably does not mean to.
#pragma once

#include "model.pb.h"

namespace towline::app {

// For a valid array.
void warn_of_likely_mistakes(const pb::JobSpec& spec);

}  // namespace towline::app
