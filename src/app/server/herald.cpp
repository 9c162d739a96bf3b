#include "app/server/herald.hpp"

#include "io/log.hpp"

namespace towline::app {

void Herald::advertise(const std::vector<Nic>& nics) {
  if (is_writing_ || nics == published_.nics) return;
  published_.nics = nics;
  is_writing_ = true;
  writer_.run([path = path_, access = published_] { return host::write_access_file(path, access); },
              [this](const Result<>& written) {
                is_writing_ = false;
                if (written) return;
                io::log(Level::warn, "The access file lacks this machine's new addresses: {}",
                        written.error().message);
              });
}

}  // namespace towline::app
