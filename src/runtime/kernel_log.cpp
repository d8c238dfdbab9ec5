#include "runtime/kernel_log.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "core/fail.hpp"
#include "runtime/device_context.hpp"
#include "runtime/sites.hpp"

namespace kiln::runtime {
namespace {

struct Header {
  std::uint64_t index = 0;
  std::uint64_t size = 0;
  std::uint32_t print_words = 0;
};
constexpr std::size_t header_bytes = LogPage::fault_bytes + sizeof(std::uint32_t);

void read(const LogPage& page, std::size_t offset, void* to, std::size_t bytes, Timeline& reader) {
  const Block& block = *page.memory.block();
  if (block.host == nullptr) return reader.queue().download(block.address + offset, to, bytes);
  std::memcpy(to, block.host + offset, bytes);
}

void clear(const LogPage& page, Timeline& timeline) {
  const Block& block = *page.memory.block();
  if (block.host != nullptr) {
    std::memset(block.host, 0, header_bytes);
    return;
  }
  timeline.queue().fill(block.address, header_bytes, 0, 1);
  timeline.synchronize();
}

void print(const LogPage& page, std::uint32_t count, Timeline& reader) {
  std::vector<std::uint32_t> words(std::min(count, LogPage::print_words));
  read(page, header_bytes, words.data(), words.size() * sizeof words[0], reader);
  std::string text;
  std::size_t at = 0;
  while (at < words.size()) {
    const Site* site = find_site(words[at]);
    if (site == nullptr || site->kind != Site::Kind::print ||
        at + 1 + 2 * site->printed.size() > words.size())
      break;
    text += format_print(*site, std::span(words).subspan(at + 1));
    at += 1 + 2 * site->printed.size();
  }
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
  if (at < count)
    fmt::print(stderr,
               "kiln: device_printf dropped some output; print less, or synchronize more often\n");
}

}  // namespace

Address LogPage::fault_address() const { return memory.block()->address; }

LogPage& KernelLog::page() {
  if (LogPage* own = own_.load(std::memory_order_acquire)) return *own;
  DeviceContext& device = timeline_.device;
  // Where kernels can write to the host's memory, looking at the page costs nothing.
  const bool is_on_host = device.driver->has_pointers();
  auto page = std::make_shared<LogPage>();
  page->memory =
      device.pool(is_on_host ? MemoryKind::pinned : MemoryKind::device)
          .allocate(header_bytes + LogPage::print_words * sizeof(std::uint32_t), nullptr);
  clear(*page, is_on_host ? timeline_ : Stream(Device(device)).timeline());
  const std::lock_guard lock(mutex_);
  if (own_ == nullptr) own_ = pages_.emplace_back(std::move(page)).get();
  return *own_;
}

void KernelLog::note_replay(KernelLog& captured) {
  if (!captured.is_used()) return;
  const std::scoped_lock lock(mutex_, captured.mutex_);
  for (const std::shared_ptr<LogPage>& page : captured.pages_) {
    if (std::ranges::find(pages_, page) == pages_.end()) pages_.push_back(page);
  }
  note_launch();
}

void KernelLog::deliver(Timeline& reader) {
  const std::uint64_t launches = launches_.load(std::memory_order_acquire);
  if (launches == launches_seen_) return;
  const Timeline::Ticket end = timeline_.now();
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<LogPage>> pages = pages_;
  lock.unlock();
  // Another thread may have queued more since the caller waited.
  const bool is_complete =
      timeline_.poll(end) || (&reader == &timeline_ && pages[0]->memory.block()->host == nullptr);
  for (const std::shared_ptr<LogPage>& page : pages) {
    Header header;
    if (is_complete || page->memory.block()->host == nullptr) {
      read(*page, 0, &header, header_bytes, reader);
    } else {
      const auto* words =
          reinterpret_cast<const volatile std::uint32_t*>(page->memory.block()->host);
      header = {words[0] | words[1], 0, words[4]};
    }
    if (header.index == 0 && header.print_words == 0) continue;
    const std::lock_guard emptying(page->mutex);
    timeline_.synchronize(timeline_.now());
    read(*page, 0, &header, header_bytes, reader);
    if (header.print_words != 0) print(*page, header.print_words, reader);
    clear(*page, reader);
    if (header.index != 0) std::rethrow_exception(describe_fault(header.index, header.size));
  }
  if (!is_complete) return;
  launches_seen_ = launches;
  lock.lock();
  // Those of graphs that are gone, which only this list and its copy hold.
  if (launches == launches_)
    std::erase_if(pages_, [&](const std::shared_ptr<LogPage>& page) {
      return page.get() != own_ && page.use_count() == 2;
    });
}

void OrphanLogs::add(std::shared_ptr<Timeline> timeline) {
  const std::lock_guard lock(mutex_);
  timelines_.push_back(std::move(timeline));
  is_empty_ = false;
}

void OrphanLogs::deliver(Timeline& reader) {
  while (!is_empty_) {
    std::unique_lock lock(mutex_);
    const auto ended =
        std::ranges::find_if(timelines_, [](const auto& each) { return each->poll(each->now()); });
    if (ended == timelines_.end()) return;
    const std::shared_ptr<Timeline> timeline = std::move(*ended);
    timelines_.erase(ended);
    is_empty_ = timelines_.empty();
    lock.unlock();
    timeline->log.deliver(reader);
  }
}

}  // namespace kiln::runtime
