#include "core/bits.hpp"
#include "lang/user/tracer.hpp"

namespace kiln::lang {

void print(std::string_view format, const Values& values, Location where) {
  Tracer& tracer = Tracer::current(where);
  runtime::Site site{runtime::Site::Kind::print, std::string(format)};
  Values words(1);
  for (const Value& given : values) {
    const Value value = is_half(given.type()) ? cast(given, DType::f32) : given;
    site.printed.push_back(value.type());
    const Value bits = cast(
        is_floating(value.type()) ? bitcast(value, bits_type(value.type())) : value, DType::u64);
    words.insert(words.end(), {cast(bits, DType::u32), cast(bits >> 32, DType::u32)});
  }
  try {
    runtime::format_print(site, std::vector<std::uint32_t>(words.size()));
  } catch (const InvalidArgument& error) {
    tracer.refuse("{}", error.what());
  }
  words[0] = tracer.add_site(std::move(site));
  tracer.variant.prints = true;
  const Array log = Array::of(tracer.parameter_for({Slot::Source::prints}, DType::u32));
  constexpr std::uint32_t room = runtime::LogPage::print_words;
  // Once it is full the count stays put, so that it cannot wrap round.
  if_then(log.load(0) <= room, [&] {
    const Value count = constant(DType::u32, words.size());
    const Value start =
        Value::of(tracer.builder.add({ir::Op::atomic,
                                      DType::u32,
                                      {log.id(), Value(0).id(), Value(true).id(), count.id()},
                                      static_cast<std::uint64_t>(Atomic::add)}));
    for (std::size_t i = 0; i < words.size(); ++i)
      log.store(cast(start, DType::i32) + (i + 1), words[i], start + i < room);
  });
}

void assert_that(const Value& condition, std::string_view message, Location where) {
  Tracer::current(where).report_if(
      ~condition, runtime::Site::Kind::assertion,
      fmt::format("an assertion failed{}{}", message.empty() ? "" : ": ", message), "", 0, 0);
}

}  // namespace kiln::lang
