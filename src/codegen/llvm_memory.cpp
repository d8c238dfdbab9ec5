#include "codegen/llvm_writer.hpp"

namespace kiln::codegen {
namespace {

DType stored_as(DType type) { return type == DType::boolean ? DType::u8 : type; }

/// The LLVM operands that describe one component of an access.
class Place {
 public:
  Place(LlvmWriter& writer, const Access& access, int component)
      : writer_(writer), access_(access) {
    const Reg index = writer.binary("add", writer.convert("sext", access.index, DType::i64),
                                    LlvmWriter::constant(DType::i64, component));
    address_ =
        writer.assign("getelementptr {}, ptr {}, {}", data(1).type(), access.array, index.typed());
  }

  const std::string& address() const { return address_; }
  Reg data(int count) const { return {"", stored_as(access_.type), count}; }

  /// One element, which is skipped through a stack slot if no lane wants it.
  std::string scalar_address() const {
    if (access_.mask.name.empty()) return address_;
    return writer_.assign("select {}, ptr {}, ptr {}", writer_.any(access_.mask).typed(), address_,
                          writer_.stack_slot("i64"));
  }

  /// A masked load, store, gather or scatter of `value`'s type.
  std::string masked(bool is_store, const Reg& value) const {
    const int lanes = writer_.lanes();
    const Reg lane_mask = writer_.widen(
        access_.mask.name.empty() ? LlvmWriter::constant(DType::boolean, 1) : access_.mask);
    const int pitch = value.count / lanes;
    const Reg mask =
        writer_.shuffle(lane_mask, {"zeroinitializer", DType::boolean, lanes}, value.count,
                        [&](int i) { return i % pitch < access_.width ? i / pitch : lanes; });
    const bool consecutive = access_.pitch > 0;
    std::vector<std::pair<std::string, std::string>> arguments{
        {consecutive ? "ptr" : fmt::format("<{} x ptr>", lanes), address_},
        {"i32", std::to_string(size_of(value.element))},
        {mask.type(), mask.name}};
    arguments.emplace(is_store ? arguments.begin() : arguments.end(), value.type(),
                      is_store ? value.name : "zeroinitializer");
    const char* operation =
        is_store ? (consecutive ? "store" : "scatter") : (consecutive ? "load" : "gather");
    return writer_.call(is_store ? "void" : value.type(),
                        fmt::format("llvm.masked.{}.{}.{}p0", operation, value.suffix(),
                                    consecutive ? "" : fmt::format("v{}", lanes)),
                        arguments, false);
  }

 private:
  LlvmWriter& writer_;
  const Access& access_;
  std::string address_;
};

std::vector<Reg> load_consecutive(LlvmWriter& writer, const Access& access) {
  const Place place(writer, access, 0);
  Reg all = place.data(writer.lanes() * access.pitch);
  all.name = access.mask.name.empty() && access.pitch == access.width
                 ? writer.assign("load {}, ptr {}, align {}", all.type(), place.address(),
                                 size_of(all.element))
                 : place.masked(false, all);
  std::vector<Reg> components;
  components.reserve(access.width);
  for (int c = 0; c < access.width; ++c) {
    components.push_back(writer.shuffle(all, all, writer.lanes(),
                                        [&](int lane) { return lane * access.pitch + c; }));
  }
  return components;
}

Reg load_component(LlvmWriter& writer, const Access& access, int component) {
  const Place place(writer, access, component);
  Reg value = place.data(access.index.count);
  if (value.count > 1) return {place.masked(false, value), value.element, value.count};
  value.name = writer.assign("load {}, ptr {}", value.type(), place.scalar_address());
  return access.mask.name.empty()
             ? value
             : writer.select(access.mask, value, LlvmWriter::constant(value.element, 0));
}

void store_consecutive(LlvmWriter& writer, const Access& access, std::vector<Reg> parts,
                       bool bypass_caches) {
  const int lanes = writer.lanes();
  for (Reg& part : parts) part = writer.widen(part);
  for (std::size_t count = parts.size(); count > 1; count /= 2) {
    for (std::size_t i = 0; i < count / 2; ++i) {
      parts[i] = writer.shuffle(parts[2 * i], parts[2 * i + 1], 2 * parts[2 * i].count,
                                [](int j) { return j; });
    }
  }
  const Reg all = writer.shuffle(parts[0], parts[0], lanes * access.pitch, [&](int i) {
    return i % access.pitch % access.width * lanes + i / access.pitch;
  });
  const Place place(writer, access, 0);
  const int alignment = size_of(all.element) * (bypass_caches ? lanes : 1);
  if (access.mask.name.empty() && access.pitch == access.width) {
    writer.statement("store {}, ptr {}, align {}{}", all.typed(), place.address(), alignment,
                     bypass_caches ? ", !nontemporal !0" : "");
  } else {
    place.masked(true, all);
  }
}

void store_component(LlvmWriter& writer, const Access& access, int component, Reg value) {
  const Place place(writer, access, component);
  if (access.index.count > 1) {
    place.masked(true, writer.widen(value));
    return;
  }
  // All lanes write to one place, so any active lane's value will do.
  Reg lane = LlvmWriter::constant(DType::i32, 0);
  if (access.mask.count > 1 && value.count > 1) {
    const Reg bits = writer.binary("or", writer.mask_bits(access.mask),
                                   LlvmWriter::constant(DType::u32, 1U << (writer.lanes() - 1)));
    lane.name = writer.call("i32", "llvm.cttz.i32", {{"i32", bits.name}, {"i1", "true"}});
  }
  value = writer.extract(value, lane);
  writer.statement("store {}, ptr {}", value.typed(), place.scalar_address());
}

}  // namespace

std::vector<Reg> emit_load(LlvmWriter& writer, const Access& access) {
  std::vector<Reg> components;
  if (access.pitch > 0) components = load_consecutive(writer, access);
  for (int c = 0; access.pitch == 0 && c < access.width; ++c)
    components.push_back(load_component(writer, access, c));
  if (access.type == DType::boolean) {
    for (Reg& value : components)
      value = writer.compare("icmp ne", value, LlvmWriter::constant(DType::u8, 0));
  }
  return components;
}

void emit_store(LlvmWriter& writer, const Access& access, const std::vector<Reg>& components,
                bool bypass_caches) {
  std::vector<Reg> stored;
  stored.reserve(components.size());
  for (const Reg& value : components)
    stored.push_back(writer.convert("zext", value, stored_as(access.type)));
  if (access.pitch > 0) return store_consecutive(writer, access, stored, bypass_caches);
  for (int c = 0; c < access.width; ++c) store_component(writer, access, c, stored[c]);
}

void emit_spill(LlvmWriter& writer) {
  std::string clobbers = "~{xmm0}";
  for (int i = 1; i < (writer.lanes() == 16 ? 32 : 16); ++i)
    clobbers += fmt::format(",~{{xmm{}}}", i);
  writer.statement(R"(call void asm sideeffect "", "{}"() nounwind)", clobbers);
}

void emit_prefetch(LlvmWriter& writer, const Access& access) {
  if (access.index.count > 1) return;
  writer.call(
      "void", "llvm.prefetch.p0",
      {{"ptr", Place(writer, access, 0).address()}, {"i32", "0"}, {"i32", "3"}, {"i32", "1"}},
      false);
}

}  // namespace kiln::codegen
