// shout                  prints its contact, and answers one peer's messages in capitals
// shout CONTACT WORD...  sends each word there, and prints the answers
#include <cctype>
#include <iostream>
#include <string>
#include <towline/link.hpp>
#include <vector>

using towline::link::Hub;
using towline::link::News;
using towline::link::Peer;

namespace {

int report_loss(const News& news) {
  std::cerr << "Lost the peer: " << news.data << '\n';
  return 1;
}

int answer(Hub& hub) {
  std::cout << hub.contact() << '\n' << std::flush;
  while (auto news = hub.next()) {
    if (news->kind == News::Kind::lost) return report_loss(*news);
    if (news->kind == News::Kind::closed) break;
    if (news->kind != News::Kind::message) continue;  // Lanes come and go; nothing is lost.
    for (char& letter : news->data) {
      letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    }
    hub.send(news->peer, std::move(news->data));
  }
  return 0;
}

int ask(Hub& hub, const std::string& contact, const std::vector<std::string>& words) {
  const Peer peer = hub.connect(contact);
  for (const std::string& word : words) hub.send(peer, word);
  for (std::size_t answers = 0; answers < words.size();) {
    const News news = hub.next().value();
    if (news.kind == News::Kind::lost || news.kind == News::Kind::closed) return report_loss(news);
    if (news.kind != News::Kind::message) continue;
    std::cout << news.data << '\n';
    ++answers;
  }
  return hub.close() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  Hub hub;
  return argc < 2 ? answer(hub) : ask(hub, argv[1], {argv + 2, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
