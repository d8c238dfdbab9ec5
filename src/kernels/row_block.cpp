#include "kernels/row_block.hpp"

#include <algorithm>
#include <map>

#include "core/bits.hpp"
#include "kernels/reducer.hpp"
#include "lang/subgroup.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;
using State = Reducer::State;

class RowBlock {
 public:
  RowBlock(const Frame& frame, const Value& block, const RowSchedule& schedule)
      : frame_(frame),
        fusion_(frame.fusion),
        schedule_(schedule),
        depths_(reduction_depths(fusion_)),
        row_(frame, locate(block)) {
    for (int term = 0; term < std::ssize(fusion_.terms); ++term) {
      const Term& each = fusion_.terms[term];
      const bool inherits =
          std::ranges::any_of(each.operands, [&](int operand) { return varies_[operand]; });
      varies_.push_back(each.kind != Term::Kind::reduce &&
                        (inherits || (each.has_layout() && fusion_.varies_in_row(each.layout))));
      last_pass_ = std::max(last_pass_, depths_[term] - 1);
    }
    for (const Store& store : fusion_.stores) {
      const bool is_full = fusion_.varies_in_row(store.layout);
      (is_full ? element_stores_ : row_stores_).push_back(store);
      if (is_full) last_pass_ = std::max(last_pass_, depths_[store.term]);
    }
  }

  void run() {
    if (schedule_.is_resident) {
      resident_ = evaluators(schedule_.reduced.tile(
          frame_, row_.point(), begin_, end_, schedule_.team, schedule_.unroll, schedule_.certain));
    }
    for (int pass = 0; pass <= last_pass_; ++pass) run_pass(pass);
    store_row();
  }

 private:
  Point locate(const Value& block) {
    const Value thread = lang::thread_index();
    const int teams = schedule_.teams_in_block();
    Value chunk = block;
    part_ = begin_ = frame_.size(0);
    end_ = frame_.size(shared_chunks());
    if (!schedule_.parts.is_literal(1)) {
      std::tie(part_, chunk) = divide(block, frame_.size(schedule_.blocks_for_each_part(fusion_)));
      // Whole steps of the team, so that every part starts as aligned as the row.
      const Value length =
          frame_.size(round_up(ceil_div(shared_chunks(), schedule_.parts), schedule_.team));
      begin_ = part_ * length;
      end_ = lang::min(begin_ + length, end_);
    }
    if (schedule_.team > 1) {
      const Value member = (thread / schedule_.team_step) & (schedule_.team - 1);
      begin_ = begin_ + member;
      is_leader_ = member == 0;
    }
    if (teams == 1) return schedule_.kept.locate(frame_, frame_.origin(), chunk);
    chunk = chunk * teams + (schedule_.team_step == 1 ? thread / schedule_.team : thread % teams);
    return schedule_.kept.locate(frame_, frame_.origin(), chunk,
                                 chunk < frame_.size(schedule_.kept.chunks(fusion_)));
  }

  /// The chunks of a row that are shared out between its parts.
  Size shared_chunks() const {
    if (!schedule_.reads_in_streams) return schedule_.reduced.chunks(fusion_);
    return fusion_.shape.back() / (Size(schedule_.reduced.lanes) * schedule_.unroll);
  }

  void sweep(const VisitTile& visit) const {
    const Space& space = schedule_.reduced;
    const int unroll = schedule_.unroll;
    if (!schedule_.reads_in_streams)
      return space.sweep(frame_, row_.point(), begin_, end_, schedule_.team, unroll, visit);
    const Value stretch = frame_.size(shared_chunks());
    lang::loop(begin_, end_, 1, [&](const Value& chunk) {
      std::vector<Point> tile(unroll);
      for (int i = 0; i < unroll; ++i)
        tile[i] = space.in_line(frame_, row_.point(), chunk + i * stretch, false);
      visit(std::move(tile));
    });
    lang::loop(unroll * stretch, lang::select(part_ == 0, frame_.size(space.chunks(fusion_)), 0), 1,
               [&](const Value& chunk) { visit({space.locate(frame_, row_.point(), chunk)}); });
  }

  std::vector<Evaluator> evaluators(std::vector<Point> tile) const {
    std::vector<Evaluator> points;
    points.reserve(tile.size());
    for (Point& point : tile) points.emplace_back(frame_, std::move(point));
    return points;
  }

  Reducer reducer_of(int term) const {
    return {fusion_.terms[term].reduction, fusion_.terms[fusion_.terms[term].operands[0]].type};
  }

  /// The tile's elements, for each of the rows that this thread has.
  std::vector<std::vector<State>> elements_of(int term, std::span<Evaluator> tile) const {
    std::vector<std::vector<State>> rows(row_.point().width);
    for (Evaluator& point : tile) {
      for (int element = 0; element < point.point().width; ++element) {
        State operands;
        for (const int operand : fusion_.terms[term].operands)
          operands.push_back(point.get(operand)[element]);
        rows[element % rows.size()].push_back(
            reducer_of(term).element(operands, point.point().mask));
      }
    }
    return rows;
  }

  /// Gives the tile what is already known: the row's own values, and those of earlier passes.
  void prepare(std::span<Evaluator> tile, int pass) {
    for (Evaluator& point : tile) {
      for (int term = 0; term < std::ssize(varies_); ++term) {
        if (!varies_[term] && row_.has(term)) point.set(term, row_.get(term));
      }
      for (const auto& [term, stash] : stashes_) {
        if (depths_[term] < pass) point.set(term, {stash.load(point.point().coordinates.back())});
      }
    }
  }

  void finish_tile(std::span<Evaluator> tile, int pass) {
    const int row_axis = schedule_.kept.last - 1;
    for (Evaluator& point : tile) {
      for (const auto& [term, stash] : stashes_) {
        if (depths_[term] == pass)
          stash.store(point.point().coordinates.back(), point.get(term)[0]);
      }
      // Memory would be idle in the passes that work from the cache.
      if (pass == 1 && schedule_.reduced.lanes > 1) point.prefetch(row_axis, 1);
      // A walk down columns is more streams than the hardware prefetcher follows.
      if (pass == 0 && schedule_.kept.lanes > 1) point.prefetch(row_axis, 2 * schedule_.kept.lanes);
    }
    if (pass == last_pass_) store_all(tile, element_stores_);
  }

  void declare_stashes(int pass) {
    constexpr std::size_t most = 3;
    for (int term = static_cast<int>(varies_.size()) - 1; term >= 0 && stashes_.size() < most;
         --term) {
      if (schedule_.stash_length > 0 && pass < last_pass_ && varies_[term] &&
          depths_[term] == pass && is_costly(fusion_.terms[term])) {
        stashes_.emplace(term,
                         lang::Array::shared(fusion_.terms[term].type, schedule_.stash_length));
      }
    }
  }

  void run_pass(int pass) {
    std::vector<int> reductions;
    for (int term = 0; term < std::ssize(varies_); ++term) {
      if (!varies_[term] && depths_[term] <= pass) row_.get(term);
      if (fusion_.terms[term].kind == Term::Kind::reduce && depths_[term] == pass + 1)
        reductions.push_back(term);
    }
    declare_stashes(pass);
    const std::vector<std::vector<State>> states =
        schedule_.is_resident ? fold_resident(reductions, pass) : fold_in_loop(reductions, pass);
    const int lanes = schedule_.reduced.lanes;
    for (std::size_t i = 0; i < reductions.size(); ++i) {
      const Reducer reducer = reducer_of(reductions[i]);
      Elements results;
      for (const State& state :
           reducer.fold_threads(states[i], schedule_.team_step, schedule_.team * lanes)) {
        // The lanes agree; taking one tells the CPU so.
        results.push_back(lanes > 1 ? lang::shuffle(reducer.result(state), 0)
                                    : reducer.result(state));
      }
      row_.set(reductions[i], results);
    }
  }

  std::vector<std::vector<State>> fold_resident(const std::vector<int>& reductions, int pass) {
    prepare(resident_, pass);
    std::vector<std::vector<State>> states;
    for (const int term : reductions) {
      states.emplace_back();
      for (const std::vector<State>& row : elements_of(term, resident_))
        states.back().push_back(reducer_of(term).fold(row));
    }
    finish_tile(resident_, pass);
    return states;
  }

  std::vector<std::vector<State>> fold_in_loop(const std::vector<int>& reductions, int pass) {
    std::vector<std::vector<Accumulator>> accumulators(reductions.size());
    for (std::size_t i = 0; i < reductions.size(); ++i) {
      for (int row = 0; row < row_.point().width; ++row)
        accumulators[i].emplace_back(reducer_of(reductions[i]));
    }
    sweep([&](std::vector<Point> points) {
      std::vector<Evaluator> tile = evaluators(std::move(points));
      prepare(tile, pass);
      std::vector<std::vector<std::vector<State>>> elements;
      elements.reserve(reductions.size());
      for (const int term : reductions) elements.push_back(elements_of(term, tile));
      for (std::size_t i = 0; i < reductions.size(); ++i) {
        for (std::size_t row = 0; row < elements[i].size(); ++row)
          accumulators[i][row].add(elements[i][row]);
      }
      finish_tile(tile, pass);
    });
    std::vector<std::vector<State>> states(reductions.size());
    for (std::size_t i = 0; i < reductions.size(); ++i) {
      for (const Accumulator& accumulator : accumulators[i]) states[i].push_back(accumulator.get());
    }
    return states;
  }

  void store_row() {
    if (row_stores_.empty()) return;
    for (const Store& store : row_stores_) row_.get(store.term);
    lang::if_then(is_leader_, [&] {
      for (const Store& store : row_stores_)
        row_.store(store, part_ * frame_.size(schedule_.part_stride));
    });
  }

  const Frame& frame_;
  const Fusion& fusion_;
  const RowSchedule& schedule_;
  std::vector<int> depths_;
  // Set by `locate`.
  Value part_;
  Value begin_;  ///< This thread's first chunk of the row.
  Value end_;
  Value is_leader_ = true;
  Evaluator row_;
  /// Whether a term changes along the row. The others are computed once, by `row_`.
  std::vector<bool> varies_;
  int last_pass_ = 0;
  std::vector<Store> element_stores_;
  std::vector<Store> row_stores_;
  std::vector<Evaluator> resident_;
  std::map<int, lang::Array> stashes_;
};

}  // namespace

Size RowSchedule::blocks_for_each_part(const Fusion& fusion) const {
  return ceil_div(kept.chunks(fusion), teams_in_block());
}

std::vector<int> reduction_depths(const Fusion& fusion) {
  std::vector<int> depths;
  for (const Term& term : fusion.terms) {
    int depth = 0;
    for (const int operand : term.operands) depth = std::max(depth, depths[operand]);
    depths.push_back(depth + (term.kind == Term::Kind::reduce ? 1 : 0));
  }
  return depths;
}

void run_row_block(const Frame& frame, const Value& block, const RowSchedule& schedule) {
  RowBlock(frame, block, schedule).run();
}

}  // namespace kiln::kernels
