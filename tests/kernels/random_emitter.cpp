// Traces a program with the same macros and functions that a user would write it in.
#include <cstring>
#include <functional>

#include "kernels/random_typed.hpp"

namespace kiln::test::random_kernels {
namespace {

template <class T>
void update(Op op, const View<T>& array, const lang::Index& index, const Val<T>& value) {
  if constexpr (AtomicInteger<T>) {
    switch (op) {
      case Op::add: atomic_add(array[index], value); return;
      case Op::subtract: atomic_sub(array[index], value); return;
      case Op::min: atomic_min(array[index], value); return;
      case Op::max: atomic_max(array[index], value); return;
      case Op::bit_and: atomic_and(array[index], value); return;
      case Op::bit_or: atomic_or(array[index], value); return;
      case Op::bit_xor: atomic_xor(array[index], value); return;
      default: break;
    }
  }
  array[index] = value;
}

/// In its buffer.
int words_of(const Array& array) { return (array.size * size_of(array.type) + 7) / 8; }

class Emitter {
 public:
  Emitter(const Program& program, const View<Bits>& memory, std::array<Val<int>, 2> parameters)
      : parameters_(parameters), variables_(program.variables) {
    int first = 0;
    for (const Array& array : program.arrays) {
      arrays_.push_back(with_type(array.type, [&]<class T>(T) -> std::any {
        if (array.space == Space::shared) return shared_array<T>(array.size);
        if (array.space == Space::local) return local_array<T>(array.size);
        return memory.slice(first, words_of(array)).template reinterpret<T>().slice(0, array.size);
      }));
      first += words_of(array);
    }
  }

  void emit(const Body& body) {
    for (const Statement& statement : body) emit(statement);
  }

 private:
  struct Variable {
    std::function<AnyVal()> get;
    std::function<void(const AnyVal&)> set;
  };

  static AnyVal along(const Index3& index, Bits axis) {
    return axis == 0 ? index.x : (axis == 1 ? index.y : index.z);
  }

  Val<bool> condition(const Expr& expr) { return as<bool>(value(expr)); }

  lang::Index index(const Expr& expr) {
    const AnyVal position = value(expr);
    if (expr.type == DType::i64) return as<std::int64_t>(position);
    if (expr.type == DType::u32) return as<std::uint32_t>(position);
    return as<int>(position);
  }

  AnyVal value(const Expr& expr) {
    const std::vector<Expr>& operands = expr.operands;
    switch (expr.op) {
      case Op::variable: return variables_[expr.immediate].get();
      case Op::parameter: return parameters_.at(expr.immediate);
      case Op::load:
        return with_type(expr.type, [&]<class T>(T) -> AnyVal {
          return std::any_cast<View<T>>(arrays_[expr.immediate])[index(operands[0])].get();
        });
      case Op::and_then: return KILN_AND(condition(operands[0]), condition(operands[1]));
      case Op::or_else: return KILN_OR(condition(operands[0]), condition(operands[1]));
      case Op::thread_index: return along(thread_index(), expr.immediate);
      case Op::block_index: return along(block_index(), expr.immediate);
      case Op::global_index: return along(global_index(), expr.immediate);
      case Op::grid_size: return along(grid_size(), expr.immediate);
      case Op::lane_index: return lane_index();
      case Op::subgroup_index: return subgroup_index();
      default: break;
    }
    std::vector<AnyVal> values;
    values.reserve(operands.size());
    for (const Expr& operand : operands) values.push_back(value(operand));
    return emit_operation(expr, values);
  }

  void declare(int variable, const Expr& initial) {
    with_type(initial.type, [&]<class T>(T) {
      const auto held = std::make_shared<Var<T>>(as<T>(value(initial)));
      variables_[variable] = {[held] { return AnyVal(held->get()); },
                              [held](const AnyVal& next) { *held = as<T>(next); }};
    });
  }

  void assign(int variable, const Expr& expr) { variables_[variable].set(value(expr)); }

  void write(const Statement& statement) {
    const lang::Index position = index(statement.values[0]);
    const AnyVal stored = value(statement.values[1]);
    const auto access = [&] {
      with_type(statement.values[1].type, [&]<class T>(T) {
        update(statement.op, std::any_cast<View<T>>(arrays_[statement.target]), position,
               as<T>(stored));
      });
    };
    if (statement.kind != Kind::exchange) return access();
    const Val<bool> takes_part = condition(statement.values[2]);
    barrier();
    KILN_IF(takes_part) { access(); }
    barrier();
  }

  void choose(const Statement& statement) {
    const std::vector<Body>& bodies = statement.bodies;
    const auto last = static_cast<int>(bodies.size()) - 1;
    KILN_SWITCH(as<int>(value(statement.values[0]))) {
      for (int i = 0; i < last; ++i) {
        KILN_CASE(2 * i - 2, 2 * i - 1) { emit(bodies[i]); }
      }
      if (statement.op == Op::constant) {
        KILN_DEFAULT { emit(bodies[last]); }
      } else {
        KILN_CASE(2 * last - 2, 2 * last - 1) { emit(bodies[last]); }
      }
    }
  }

  template <class T>
  void count(const Statement& statement) {
    const auto bound = [&](int i) { return as<T>(value(statement.values[i])); };
    const Val<T> begin = bound(0);
    const Val<T> end = bound(1);
    for (const Val<T> turn : range(begin, end, bound(2))) {
      variables_[statement.target].get = [turn] { return AnyVal(turn); };
      emit(statement.bodies[0]);
    }
  }

  void emit(const Statement& statement) {
    const auto& [kind, target, values, bodies, op] = statement;
    switch (kind) {
      case Kind::declare: return declare(target, values[0]);
      case Kind::assign:
      case Kind::across: return assign(target, values[0]);
      case Kind::store:
      case Kind::atomic:
      case Kind::exchange: return write(statement);
      case Kind::barrier: return barrier();
      case Kind::branch: KILN_IF(condition(values[0])) { emit(bodies[0]);
        }
        else {
          emit(bodies[1]);
        }
        return;
      case Kind::choice: return choose(statement);
      case Kind::range:
        if (values[0].type == DType::i64) return count<std::int64_t>(statement);
        if (values[0].type == DType::u32) return count<std::uint32_t>(statement);
        return count<int>(statement);
      case Kind::while_loop:
        declare(target, values[0]);
        KILN_WHILE(condition(values[1])) {
          assign(target, values[2]);
          emit(bodies[0]);
        }
        return;
      case Kind::for_loop:
        KILN_FOR(declare(target, values[0]), condition(values[1]), assign(target, values[2])) {
          emit(bodies[0]);
        }
        return;
      case Kind::leave_loop: return KILN_BREAK;
      case Kind::next_turn: return KILN_CONTINUE;
      case Kind::leave_kernel: return KILN_RETURN;
    }
  }

  std::array<Val<int>, 2> parameters_;
  std::vector<Variable> variables_;
  /// Each is a `View`.
  std::vector<std::any> arrays_;
};

/// Calls `function` with the number of an array, a position in it, and that element's bytes.
template <class Function>
void for_each_element(const Program& program, std::vector<Bits>& words, Function function) {
  auto* first = reinterpret_cast<std::byte*>(words.data());
  for (std::size_t i = 0; i < program.arrays.size(); ++i) {
    const Array& array = program.arrays[i];
    const std::size_t bytes = size_of(array.type);
    for (std::size_t j = 0; j < array.contents.size(); ++j)
      function(i, j, std::span(first + j * bytes, bytes));
    first += sizeof(Bits) * words_of(array);
  }
}

}  // namespace

Memory run_on_device(const Program& program) {
  Memory memory;
  std::vector<Bits> words;
  for (const Array& array : program.arrays) {
    memory.push_back(array.contents);
    words.resize(words.size() + words_of(array));
  }
  for_each_element(program, words, [&](std::size_t i, std::size_t j, std::span<std::byte> bytes) {
    std::memcpy(bytes.data(), &memory[i][j], bytes.size());
  });
  Buffer<Bits> buffer(words);
  const Kernel kernel("random",
                      [&](View<Bits> all, Val<int> first, Val<int> second) {
                        Emitter(program, all, {first, second}).emit(program.body);
                      },
                      {.bounds_checks = program.bounds_checks});
  const auto dimensions = [](const std::array<int, 3>& n) { return Dim3(n[0], n[1], n[2]); };
  kernel.launch(dimensions(program.grid), dimensions(program.block), buffer, program.parameters[0],
                program.parameters[1]);
  words = buffer.to_vector();
  for_each_element(program, words, [&](std::size_t i, std::size_t j, std::span<std::byte> bytes) {
    std::memcpy(&memory[i][j], bytes.data(), bytes.size());
  });
  return memory;
}

}  // namespace kiln::test::random_kernels
