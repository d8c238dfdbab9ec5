#include "lang/statements.hpp"

namespace kiln::lang {
namespace {

using ir::Op;

Value add(ir::Instruction instruction) {
  return Value::of(Builder::current().add(std::move(instruction)));
}

Value declare_parameter(Op op, DType type) {
  std::vector<ir::Parameter>& parameters = Builder::current().kernel().parameters;
  parameters.resize(parameters.size() + 1, {type, op == Op::buffer});
  return add({op, type, {}, parameters.size() - 1});
}

}  // namespace

Variable::Variable(const Value& initial)
    : variable_(add({Op::variable, initial.type(), {initial.id()}})) {}

Value Variable::get() const { return add({Op::read, variable_.type(), {variable_.id()}}); }

void Variable::set(const Value& value) const {
  add({Op::write, variable_.type(), {variable_.id(), value.id(variable_.type())}});
}

Array Array::parameter(DType type) { return Array(declare_parameter(Op::buffer, type)); }

Array Array::shared(DType type, int count, int alignment) {
  const int offset = Builder::current().allocate_shared(count * size_of(type), alignment);
  return Array(add({Op::shared, type, {}, static_cast<std::uint64_t>(offset)}));
}

Value Array::load(const Value& index, const Value& mask) const {
  return load_vector(index, 1, mask)[0];
}

std::vector<Value> Array::load_vector(const Value& index, int width, const Value& mask) const {
  const Value loaded = add({Op::load, type(), {array_.id(), index.id(), mask.id()}, 0, width});
  if (width == 1) return {loaded};
  std::vector<Value> components(width);
  for (std::size_t i = 0; i < components.size(); ++i)
    components[i] = add({Op::extract, type(), {loaded.id()}, i});
  return components;
}

void Array::store(const Value& index, const Value& value, const Value& mask) const {
  store_vector(index, {&value, 1}, mask);
}

void Array::store_vector(const Value& index, std::span<const Value> values, const Value& mask,
                         bool bypass_caches) const {
  std::vector<ir::Id> operands{array_.id(), index.id(), mask.id()};
  for (const Value& value : values) operands.push_back(value.id(type()));
  add({Op::store, type(), std::move(operands), bypass_caches ? 1U : 0U,
       static_cast<int>(values.size())});
}

void Array::prefetch(const Value& index) const {
  add({Op::prefetch, type(), {array_.id(), index.id()}});
}

Value parameter(DType type) { return declare_parameter(Op::parameter, type); }

Value block_index() { return add({Op::block_index, DType::i32}); }
Value thread_index() { return add({Op::thread_index, DType::i32}); }
Value subgroup_index() { return add({Op::subgroup_index, DType::i32}); }
Value lane_index() { return add({Op::lane_index, DType::i32}); }

void if_then(const Value& condition, const std::function<void()>& then,
             const std::function<void()>& otherwise) {
  Builder& builder = Builder::current();
  ir::Instruction branch{Op::branch, DType::boolean, {condition.id()}};
  branch.body = builder.collect(then);
  if (otherwise) branch.otherwise = builder.collect(otherwise);
  builder.add(std::move(branch));
}

void if_rarely(const Value& condition, const std::function<void()>& then) {
  if_then(condition, then);
  Builder::current().kernel().instructions.back().immediate = 1;
}

void repeat(const std::function<Value()>& body) {
  const Variable goes_on(true);
  ir::Instruction loop{Op::repeat, DType::boolean, {goes_on.id()}};
  loop.body = Builder::current().collect([&] { goes_on.set(body()); });
  add(std::move(loop));
}

void loop(const Value& begin, const Value& end, const Value& step,
          const std::function<void(const Value&)>& body) {
  const DType type = (begin + end + step).type();
  const Value index =
      add({Op::loop, type, {cast(begin, type).id(), cast(end, type).id(), cast(step, type).id()}});
  Builder& builder = Builder::current();
  ir::Region region = builder.collect([&] { body(index); });
  builder.kernel().instructions[index.id()].body = std::move(region);
}

void spill_registers() { Builder::current().add({ir::Op::spill}); }

void barrier() { add({Op::barrier}); }

}  // namespace kiln::lang
