// Open MPI's internal headers. Its configuration must come first, and not all declare C linkage.
#pragma once

#include <opal_config.h>

extern "C" {
#include <opal/mca/btl/base/base.h>
#include <opal/mca/btl/btl.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/util/output.h>
#include <opal/util/proc.h>
}
