"""The layers that decide include nothing that could do I/O, so the simulation sees all they do."""

import re

import pytest
from lab.cluster import ROOT

PURE_HEADERS = """algorithm array bit bitset charconv chrono cmath compare cstddef cstdint cstring
    deque expected functional initializer_list iterator limits list map memory numeric optional
    ranges set span string string_view tuple type_traits utility variant vector fmt/format.h
    fmt/ranges.h zlib.h"""
IMPURE_NAMES = re.compile(r"_clock::|fmt::print|random_device|unordered_|[^>:\w]::[a-z]\w*\(")


@pytest.mark.parametrize("layer", ["base", "core", "link/protocol", "node"])
def test_no_clock_socket_thread_or_file(layer):
    sources = [path for path in (ROOT / "src" / layer).rglob("*.?pp") if path.name != "check.cpp"]
    assert sources
    for path in sources:
        text = path.read_text()
        assert set(re.findall(r"#include <(.*)>", text)) <= set(PURE_HEADERS.split()), path
        assert not IMPURE_NAMES.search(text), path
