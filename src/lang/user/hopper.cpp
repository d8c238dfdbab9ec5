#include "kiln/lang/hopper.hpp"

#include "lang/hopper.hpp"
#include "lang/user/tracer.hpp"

namespace kiln::hopper {
namespace {

using lang::Array;
using lang::Tracer;
using lang::Value;

Tracer& require(const char* feature, std::optional<lang::Location> where = std::nullopt) {
  Tracer& tracer = Tracer::current(where);
  if (!lang::target().is_hopper())
    tracer.refuse<DeviceError>("hopper::{} needs CUDA on sm_90", feature);
  return tracer;
}

/// The first of `count` runs of `length` elements, checked; one that is out of range becomes run 0.
Value checked_run(const lang::Window& window, const lang::Index& run, int length, int count = 1) {
  Tracer& tracer = Tracer::current(run.where);
  const Value first = lang::as_index(run.value) * length;
  const Value fits = lang::locate(window, first, 1, run.where).mask &
                     lang::locate(window, first + (count * length - 1), 1, run.where).mask;
  const lang::TracedArray& array = tracer.arrays[window.array];
  const int bytes = length * window.form.bytes;
  if (array.space != lang::TracedArray::Space::shared ||
      tracer.alignment_of(array, window.offset, window.form.bytes, std::min(bytes, 1024)) <
          std::min(bytes, 1024))
    tracer.refuse("boxes must come from hopper::shared_boxes");
  return lang::address_of(Array::of(array.leaf), window.offset + lang::select(fits, first, 0));
}

Value address_of(const Barriers& barriers, const lang::Index& which) {
  return checked_run(barriers.window(), which, 1);
}

std::vector<lang::Variable> variables_of(const lang::Values& variables) {
  std::vector<lang::Variable> sums;
  sums.reserve(variables.size());
  for (const Value& variable : variables) sums.push_back(lang::Variable::of(variable));
  return sums;
}

void set_registers(const char* feature, int count, bool is_more) {
  Tracer& tracer = require(feature);
  if (count < 24 || count > 256 || count % 8 != 0)
    tracer.refuse("{}: {} is not a multiple of 8 from 24 to 256", feature, count);
  lang::set_warpgroup_registers(count, is_more);
}

}  // namespace

Val<int> cluster_rank() {
  return Val<int>::of(lang::block_index() % require("cluster_rank").variant.cluster_blocks);
}

void cluster_barrier(lang::Location where) {
  require("cluster_barrier", where).require_convergence(true, "a cluster barrier");
  lang::cluster_barrier();
}

void raise_registers(int count) { set_registers("raise_registers", count, true); }
void lower_registers(int count) { set_registers("lower_registers", count, false); }

Barriers::Barriers(int count, lang::Location where) : count_(count) {
  require("Barriers", where);
  window_ = lang::shared_window(lang::form_of<std::uint64_t>, count, 16, where);
}

void Barriers::initialize(int arrivals) const {
  for (int i = 0; i < count_; ++i) lang::AsyncBarrier(address_of(*this, i)).initialize(arrivals);
}
void Barriers::arrive_expecting(const lang::Index& which, int bytes) const {
  lang::AsyncBarrier(address_of(*this, which)).arrive_expecting(bytes);
}
void Barriers::arrive(const lang::Index& which, const Val<int>& rank) const {
  lang::AsyncBarrier(address_of(*this, which)).arrive_in(rank.value());
}
void Barriers::wait(const lang::Index& which, const Val<int>& phase) const {
  lang::AsyncBarrier(address_of(*this, which)).wait(phase.value());
}

Value detail::describe_matrix(const lang::Window& window, lang::Location where) {
  Tracer& tracer = require("TiledMatrix", where);
  const lang::TracedArray& array = tracer.arrays[window.array];
  const lang::Argument& given = tracer.call.arguments[array.argument];
  if (given.shape->rank() != 2 || !lang::has_unit_stride(given) ||
      tracer.alignment_of(array, window.offset, 2, 16) < 16)
    tracer.refuse(
        "TiledMatrix: {} is not a matrix with contiguous rows that starts at a multiple of 16 "
        "bytes",
        array.name);
  using Source = lang::Slot::Source;
  const auto word = [&](Source source, int axis) {
    return tracer.parameter_for({source, array.argument, axis}, DType::i64);
  };
  return lang::TensorMap(Array::of(array.leaf), word(Source::size, 1), word(Source::size, 0),
                         word(Source::stride, 0), word(Source::one, 0))
      .address();
}

void detail::copy_box(const Value& matrix, const Value& row, const Value& column,
                      const lang::Window& to, const lang::Index& box, const Barriers& barriers,
                      const lang::Index& barrier, bool to_cluster) {
  const Value destination = checked_run(to, box, box_elements);
  lang::TensorMap(matrix).copy_box(destination, column, row, 0, address_of(barriers, barrier),
                                   to_cluster);
}

void detail::start_product(const lang::Values& sums, const Factor& a, const Factor& b) {
  require("WarpgroupSums", a.box.where).require_convergence(false, "a warpgroup's product");
  const Value left = checked_run(a.boxes, a.box, box_elements);
  const Value right =
      checked_run(b.boxes, b.box, box_elements, static_cast<int>(2 * sums.size() / box_side));
  lang::fence_warpgroup_sums();
  for (int k = 0; k < box_side; k += 16)
    lang::start_warpgroup_product(variables_of(sums), {left, a.runs_along_depth, k},
                                  {right, b.runs_along_depth, k}, a.boxes.form.part, true);
  lang::commit_warpgroup_products();
}

void detail::wait_for_products(int pending, const lang::Values& sums) {
  lang::wait_for_warpgroup_products(
      std::max(pending, 0), pending > 0 ? std::vector<lang::Variable>() : variables_of(sums));
}

WarpgroupSums::WarpgroupSums(int columns, lang::Location where) {
  Tracer& tracer = require("WarpgroupSums", where);
  if (columns < box_side || columns > 4 * box_side || columns % box_side != 0)
    tracer.refuse("WarpgroupSums: {} columns; it takes 64, 128, 192 or 256", columns);
  if (tracer.builder.kernel().block_threads % warpgroup_threads != 0)
    tracer.refuse("WarpgroupSums: a block must consist of whole warpgroups of {} threads",
                  warpgroup_threads);
  for (int i = 0; i < columns / 2; ++i) variables_.push_back(lang::new_variable(0.0F, where));
}

Val<float> WarpgroupSums::operator[](int position) const {
  lang::check_component(position, variables_.size());
  return Val<float>::of(lang::read(variables_[position]));
}

Val<int> WarpgroupSums::row(int position) {
  return Val<int>::of(lang::subgroup_index() % 4 * 16 + lang::lane_index() / 4 +
                      position / 2 % 2 * 8);
}
Val<int> WarpgroupSums::column(int position) {
  return Val<int>::of(lang::lane_index() % 4 * 2 + (position / 4 * 8 + position % 2));
}

}  // namespace kiln::hopper
