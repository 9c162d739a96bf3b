// The public interface throws, where the rest of the code returns errors.
#pragma once

#include "base/result.hpp"
#include "towline/link.hpp"

namespace towline::link {

template <class T>
T or_throw(Result<T>&& result) {
  if (!result) throw HubError{result.error().message};
  return unwrap(std::move(result));
}

}  // namespace towline::link
