#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <map>
#include <optional>

#include "core/settings.hpp"
#include "kiln/runtime/buffer.hpp"
#include "lang/user/definition.hpp"
#include "runtime/disk_cache.hpp"

namespace kiln {
namespace {

/// What the ways would launch.
struct Survey {
  std::string description = "autotune";
  std::vector<bool> works;
  std::optional<Stream> stream;
  std::map<std::tuple<runtime::Block*, std::size_t, std::size_t>, runtime::Allocation> written;
};

void note_launch(Survey& survey, const lang::Variant& variant, const lang::Call& call,
                 const Stream& stream) {
  if (survey.stream && *survey.stream != stream)
    fail("autotune: all launches must be on one stream");
  survey.stream = stream;
  const auto magnitude = [](std::uint64_t count) { return std::bit_width(count); };
  survey.description += fmt::format(" {} {} {}", call.device.info.name, variant.module->key.hex(),
                                    magnitude(variant.blocks_of(call)));
  for (const lang::Argument& given : call.arguments) {
    survey.description += fmt::format(",{}", magnitude(given.region.bytes));
    if (given.writes && given.region.bytes > 0)
      survey.written.try_emplace({given.region.block, given.region.offset, given.region.bytes},
                                 runtime::Allocation::share(given.region.block));
  }
}

Survey survey_ways(int count, const std::function<void(int)>& run) {
  Survey survey;
  const lang::LaunchObserver observer = [&](const auto&... launch) {
    note_launch(survey, launch...);
  };
  const std::unique_ptr<const lang::LaunchObserver*, void (*)(const lang::LaunchObserver**)>
      observing(&lang::launch_observer(),
                [](const lang::LaunchObserver** current) { *current = nullptr; });
  *observing = &observer;
  std::exception_ptr first_error;
  for (int way = 0; way < count; ++way) {
    survey.description += ";";
    survey.works.push_back(false);
    try {
      run(way);
      survey.works.back() = true;
    } catch (const Error& error) {
      log_message("autotune: passing over way {}: {}", way, error.what());
      if (!first_error) first_error = std::current_exception();
      survey.description += "refused";
    }
  }
  if (std::ranges::count(survey.works, true) == 0) std::rethrow_exception(first_error);
  if (!survey.stream) fail("autotune: no way launches a Kernel");
  return survey;
}

int time_ways(const Survey& survey, const std::function<void(int)>& run) {
  const Stream& stream = *survey.stream;
  std::vector<std::pair<Span<std::byte>, Buffer<std::byte>>> saved;
  for (const auto& [place, memory] : survey.written) {
    const Span<std::byte> span({std::get<0>(place), std::get<1>(place), std::get<2>(place)});
    kiln::copy(span,
               saved.emplace_back(span, Buffer<std::byte>(span.size(), uninitialized, stream))
                   .second.span(),
               stream);
  }
  const auto restore = [&] {
    for (const auto& [span, original] : saved) kiln::copy(original.span(), span, stream);
  };
  // In turns, so that a change in the device's speed falls on all alike. The first only warms up.
  constexpr int rounds = 6;
  std::vector<double> best(survey.works.size(), std::numeric_limits<double>::infinity());
  try {
    for (int round = 0; round < rounds; ++round) {
      for (int way = 0; way < std::ssize(best); ++way) {
        if (!survey.works[way]) continue;
        const Event start = stream.record();
        run(way);
        const Event end = stream.record();
        restore();
        stream.synchronize();
        if (round > 0) best[way] = std::min(best[way], elapsed(start, end).count());
      }
    }
  } catch (...) {
    restore();
    throw;
  }
  return static_cast<int>(std::ranges::min_element(best) - best.begin());
}

}  // namespace

int autotune(int count, const std::function<void(int)>& run) {
  if (count < 1) fail("autotune: there are {} ways to choose from", count);
  if (lang::launch_observer() != nullptr)
    fail("autotune: one of the ways calls autotune; tune that part first");
  const Survey survey = survey_ways(count, run);
  const Digest key = digest(survey.description);

  static auto* const answers = new std::map<Digest, int>;
  static constinit std::mutex mutex;
  std::unique_lock lock(mutex);
  if (const auto known = answers->find(key); known != answers->end()) return known->second;
  lock.unlock();
  int best = -1;
  const std::string stored = runtime::read_cache_entry(key).value_or("");
  std::from_chars(stored.data(), stored.data() + stored.size(), best);
  if (best < 0 || best >= count) {
    best = time_ways(survey, run);
    runtime::write_cache_entry(key, std::to_string(best));
  }
  lock.lock();
  return answers->try_emplace(key, best).first->second;
}

}  // namespace kiln
