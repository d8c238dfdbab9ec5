#include <fmt/format.h>

#include "kernels/random_program.hpp"

namespace kiln::test::random_kernels {
namespace {

#define KILN_QUOTED(name) #name,
constexpr std::array op_names{KILN_RANDOM_OPS(KILN_QUOTED)};
#undef KILN_QUOTED
constexpr std::array kind_names{"declare",  "assign",  "across", "store",    "atomic",
                                "exchange", "barrier", "if",     "switch",   "range",
                                "while",    "for",     "break",  "continue", "return"};
constexpr std::array space_names{"input", "output", "shared", "local"};

std::string text_of(const Expr& expr);

std::string text_of(const std::vector<Expr>& list) {
  std::string text;
  for (const Expr& each : list) text += (text.empty() ? "" : ", ") + text_of(each);
  return text;
}

std::string text_of(const Expr& expr) {
  const char* name = op_names.at(static_cast<std::size_t>(expr.op));
  switch (expr.op) {
    case Op::constant: return random_kernels::text_of(expr.type, expr.immediate);
    case Op::variable: return fmt::format("v{}", expr.immediate);
    case Op::load: return fmt::format("a{}[{}]", expr.immediate, text_of(expr.operands));
    case Op::cast:
    case Op::saturating_cast:
    case Op::bitcast:
      return fmt::format("{}<{}>({})", name, name_of(expr.type), text_of(expr.operands));
    default:
      return fmt::format(
          "{}({})", name,
          expr.operands.empty() ? std::to_string(expr.immediate) : text_of(expr.operands));
  }
}

void print(const Body& body, int indent, std::string& text) {
  for (const Statement& each : body) {
    const Kind kind = each.kind;
    text += std::string(indent, ' ') + kind_names.at(static_cast<std::size_t>(kind));
    if (kind <= Kind::across || (kind >= Kind::range && kind <= Kind::for_loop))
      text += fmt::format(" v{}", each.target);
    if (kind >= Kind::store && kind <= Kind::exchange) text += fmt::format(" a{}", each.target);
    if (each.op != Op::constant)
      text +=
          fmt::format(" {}", kind == Kind::choice ? "without default"
                                                  : op_names.at(static_cast<std::size_t>(each.op)));
    if (!each.values.empty()) text += ": " + text_of(each.values);
    for (const Body& inner : each.bodies) {
      text += " {\n";
      print(inner, indent + 2, text);
      text += std::string(indent, ' ') + '}';
    }
    text += '\n';
  }
}

}  // namespace

std::string text_of(DType type, Bits value) {
  const long double number = number_of(type, value);
  if (is_floating(type)) return fmt::format("{}_{}", static_cast<double>(number), name_of(type));
  if (type == DType::i32) return fmt::format("{:.0f}", number);
  return fmt::format("{:.0f}_{}", number, name_of(type));
}

std::string text_of(const Program& program) {
  std::string text = fmt::format("grid {}, block {}, parameters {}, bounds checks {}\n",
                                 fmt::join(program.grid, " x "), fmt::join(program.block, " x "),
                                 fmt::join(program.parameters, " and "), program.bounds_checks);
  for (int i = 0; const Array& array : program.arrays) {
    text += fmt::format("{} {} a{}[{}]\n", space_names.at(static_cast<std::size_t>(array.space)),
                        name_of(array.type), i++, array.size);
  }
  print(program.body, 0, text);
  return text;
}

}  // namespace kiln::test::random_kernels
