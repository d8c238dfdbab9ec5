#include "kiln/runtime/launch_graph.hpp"

#include "core/fail.hpp"
#include "runtime/device_context.hpp"

namespace kiln {
namespace {

using runtime::Address;
using runtime::Queue;

using Command = std::function<void(Queue&)>;

struct CommandList final : runtime::Playback {
  void play(Queue& queue) const override {
    for (const Command& command : commands) command(queue);
  }

  std::vector<Command> commands;
};

/// Captures for a device that has no graphs of its own.
class ListingQueue final : public Queue {
 public:
  void copy(Address from, Address to, std::size_t bytes) override {
    add([=](Queue& queue) { queue.copy(from, to, bytes); });
  }
  void fill(Address to, std::size_t bytes, std::uint32_t pattern, int pattern_bytes) override {
    add([=](Queue& queue) { queue.fill(to, bytes, pattern, pattern_bytes); });
  }
  void call(runtime::HostCall call) override {
    add([=](Queue& queue) { queue.call(call); });
  }
  void launch(const runtime::Launch& launch) override {
    add([owned = runtime::OwnedLaunch(launch)](Queue& queue) { queue.launch(owned.get()); });
  }
  std::unique_ptr<runtime::Playback> end_capture() override { return std::move(list_); }

  void upload(const void* /*from*/, Address /*to*/, std::size_t /*bytes*/) override { refuse(); }
  void download(Address /*from*/, void* /*to*/, std::size_t /*bytes*/) override { refuse(); }
  void prefetch(Address /*address*/, std::size_t /*bytes*/, bool /*to_host*/) override { refuse(); }
  std::shared_ptr<runtime::Marker> mark(bool /*is_timed*/) override { refuse(); }
  void wait(const std::shared_ptr<runtime::Marker>& /*marker*/) override { refuse(); }
  void synchronize() override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    fail<InternalError>("a capture was given work that it cannot record");
  }
  void add(Command command) { list_->commands.push_back(std::move(command)); }

  std::unique_ptr<CommandList> list_ = std::make_unique<CommandList>();
};

}  // namespace

std::unique_ptr<Queue> runtime::Driver::begin_capture() { return std::make_unique<ListingQueue>(); }

struct LaunchGraph::Contents {
  /// Captured callbacks report to it.
  Stream capturing;
  runtime::Captured captured;
  std::unique_ptr<runtime::Playback> playback;
};

LaunchGraph::LaunchGraph(const std::function<void(const Stream&)>& body, Device device) {
  if (!body) fail("LaunchGraph: the body is empty");
  runtime::DeviceContext& context = device.context();
  context.require_usable();
  runtime::Captured captured;
  const Stream stream =
      runtime::Timeline::open(context, context.driver->begin_capture(), &captured);
  try {
    const StreamScope scope(stream);
    body(stream);
  } catch (...) {
    try {
      stream.timeline().end_capture();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the body's error is the cause
    }
    throw;
  }
  std::unique_ptr<runtime::Playback> playback = stream.timeline().end_capture();
  contents_ =
      std::make_shared<Contents>(Contents{stream, std::move(captured), std::move(playback)});
}

void LaunchGraph::replay(const Stream& stream) const {
  if (stream.device() != contents_->capturing.device()) {
    fail("replay: the graph was captured on {}, and the stream is on {}",
         contents_->capturing.device().id(), stream.device().id());
  }
  runtime::Timeline& timeline = stream.timeline();
  for (const auto& [memory, writes] : contents_->captured.uses)
    memory.block()->use(timeline, writes ? runtime::Access::write : runtime::Access::read);
  timeline.errors.include(contents_->capturing.timeline().shared_from_this());
  contents_->playback->play(timeline.queue());
  timeline.log.note_replay(contents_->capturing.timeline().log);
}

void LaunchGraph::replay() const { replay(current_stream(contents_->capturing.device())); }

}  // namespace kiln
