// A struct in registers is its unsigned words, and a field is cut from them.
#include <cstring>

#include "core/bits.hpp"
#include "lang/user/tracer.hpp"

namespace kiln::lang {
namespace {

Value to_bits(const Value& x) {
  return x.type() == DType::boolean ? cast(x, DType::u8) : bitcast(x, bits_type(x.type()));
}

/// Calls `visit(word, shift in the word, shift in the part, bits)` for each piece of a part.
template <class Visit>
void for_each_piece(int word_bytes, int offset, int bytes, Visit visit) {
  for (int done = 0; done < bytes;) {
    const int within = (offset + done) % word_bytes;
    const int length = std::min(bytes - done, word_bytes - within);
    visit((offset + done) / word_bytes, 8 * within, 8 * done, 8 * length);
    done += length;
  }
}

std::uint64_t ones(int bits) { return ~std::uint64_t{0} >> (64 - bits); }

}  // namespace

Values constant_parts(const void* object, Form form) {
  Values parts(form.parts());
  const auto* next = static_cast<const std::byte*>(object);
  for (Value& part : parts) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, std::exchange(next, next + size_of(form.part)), size_of(form.part));
    part = constant_bits(form.part, bits);
  }
  return parts;
}

Values get_field(const Values& words, int byte_offset, Form field) {
  const DType type = bits_type(field.part);
  Values parts(field.parts());
  for (int i = 0; i < field.parts(); ++i) {
    Value bits = constant(type, 0);
    for_each_piece(size_of(words[0].type()), byte_offset + i * size_of(type), size_of(type),
                   [&](int word, int from, int to, int length) {
                     bits = bits | (cast(words[word] >> from, type) & ones(length)) << to;
                   });
    parts[i] = field.part == DType::boolean ? bits != 0 : bitcast(bits, field.part);
  }
  return parts;
}

Values set_field(Values words, int byte_offset, const Values& field) {
  const DType type = words[0].type();
  for (const Value& part : field) {
    const int bytes = size_of(part.type());
    for_each_piece(size_of(type), byte_offset, bytes, [&](int word, int to, int from, int length) {
      const Value mask = constant_bits(type, ones(length) << to);
      words[word] = (words[word] & ~mask) | (cast(to_bits(part) >> from, type) << to & mask);
    });
    byte_offset += bytes;
  }
  return words;
}

}  // namespace kiln::lang
