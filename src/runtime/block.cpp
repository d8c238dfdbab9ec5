#include "runtime/block.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/device_context.hpp"

namespace kiln::runtime {

void Block::begin(Timeline* timeline) {
  constexpr auto relaxed = std::memory_order_relaxed;
  if (uses.size() != 1 || uses[0].timeline.get() != timeline) {
    uses.clear();
    if (timeline != nullptr) uses.push_back({timeline->shared_from_this()});
  }
  home = timeline;
  references.store(1, relaxed);
  has_guests.store(false, relaxed);
  queue_readers.store(nullptr, relaxed);
  publish();
  Captured* captured = timeline != nullptr ? timeline->captured() : nullptr;
  is_shared.store(captured != nullptr, relaxed);
  if (captured != nullptr) captured->uses.push_back({Allocation::share(this), false});
}

void Block::end() {
  for (Fence& use : uses) use.ticket = use.timeline->now();
}

void Block::use_slowly(Timeline& timeline, Access access) {
  if (Captured* captured = timeline.captured()) {
    const auto known = std::ranges::find(
        captured->uses, this, [](const Captured::Use& use) { return use.memory.block(); });
    if (known == captured->uses.end())
      return captured->uses.push_back({Allocation::share(this), access == Access::write});
    known->writes = known->writes || access == Access::write;
    return;
  }
  if (const auto queue_pending_readers = queue_readers.load()) {
    if (access == Access::write) queue_pending_readers(*this);
    follow_users(timeline);
  }
  const auto is_known = [&] {
    return std::ranges::any_of(uses,
                               [&](const Fence& use) { return use.timeline.get() == &timeline; });
  };
  std::unique_lock guard(lock);
  if (is_known()) return;
  guard.unlock();
  // Before the stream is listed, since another thread on it would then go straight ahead.
  if (home != nullptr) timeline.wait(*home, published);
  guard.lock();
  has_guests = true;
  // Streams that have ended would pile up on a block that lives long.
  std::erase_if(uses, [&](const Fence& use) {
    return use.timeline.get() != home && use.timeline->has_ended();
  });
  if (!is_known()) uses.push_back({timeline.shared_from_this()});
}

std::vector<Fence> Block::users_now() {
  const std::lock_guard guard(lock);
  std::vector<Fence> fences = uses;
  for (Fence& fence : fences) fence.ticket = fence.timeline->now();
  return fences;
}

void Block::follow_users(Timeline& timeline) {
  if (timeline.captured() != nullptr || (&timeline == home && !has_guests)) return;
  for (const Fence& fence : users_now()) timeline.wait(*fence.timeline, fence.ticket);
}

void Block::await_users(Access access) {
  const auto queue_pending_readers = queue_readers.load();
  if (queue_pending_readers != nullptr && access == Access::write) queue_pending_readers(*this);
  for (const Fence& fence : users_now()) fence.synchronize();
}

void Block::deliver_reports() {
  if (!has_guests && (home == nullptr || !home->log.is_used())) return;
  for (const Fence& user : users_now()) {
    if (user.timeline->log.is_used())
      user.timeline->log.deliver(current_stream(Device(user.timeline->device)).timeline());
  }
}

bool Block::is_private_to(const Timeline& timeline) const {
  return home == &timeline && pool != nullptr && references == 1 && !has_guests && !is_shared;
}

Allocation Allocation::share(Block* block) noexcept {
  if (block != nullptr) block->references.fetch_add(1, std::memory_order_relaxed);
  return Allocation(block);
}

void Allocation::release(Block* block) noexcept {
  if (block->references.load(std::memory_order_acquire) > 1 &&
      block->references.fetch_sub(1, std::memory_order_acq_rel) > 1)
    return;
  block->end();
  block->pool != nullptr ? block->pool->release(block) : block->device.retired.add(block);
}

// Nothing is released here, since the caller may hold the graph's lock.
void RetiredBlocks::add(Block* block) noexcept {
  const std::lock_guard lock(mutex_);
  blocks_.push_back(block);
  count_ = blocks_.size();
}

// Blocks stay listed while their streams are asked, so that other threads can still collect them.
void RetiredBlocks::collect(bool waits) {
  if (count_ == 0) return;
  std::unique_lock lock(mutex_);
  std::vector<Fence> pending;
  for (const Block* block : blocks_) {
    for (const Fence& use : block->uses) {
      if (!use.is_known_done()) add_fence(pending, use);
    }
  }
  lock.unlock();
  for (const Fence& fence : pending) {
    try {
      if (!fence.poll() && waits) fence.synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): that stream's users will see it
    }
  }

  lock.lock();
  const auto finished = std::ranges::stable_partition(blocks_, [](const Block* block) {
    return !std::ranges::all_of(block->uses, &Fence::is_known_done);
  });
  const std::vector<Block*> done(finished.begin(), finished.end());
  blocks_.erase(finished.begin(), finished.end());
  const std::size_t left = count_ = blocks_.size();
  lock.unlock();

  std::exception_ptr failure;
  for (Block* block : done) {
    try {
      if (block->release) block->release();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
    delete block;
  }
  if (failure) std::rethrow_exception(failure);
  // A callback or a deleter may have held other blocks.
  if (!done.empty() && count_ > left) collect(waits);
}

Allocation hold_until_done(Timeline& timeline, std::function<void()> release) {
  timeline.queue();
  timeline.device.retired.collect();
  auto block = std::make_unique<Block>(timeline.device, MemoryKind::device);
  block->begin(&timeline);
  block->release = std::move(release);
  return Allocation(block.release());
}

}  // namespace kiln::runtime
