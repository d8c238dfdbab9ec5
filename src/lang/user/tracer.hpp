#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "lang/statements.hpp"
#include "lang/user/definition.hpp"
#include "runtime/sites.hpp"

// Tracing a user's kernel: the library's own language, plus checks, jumps and grids of several
// axes.
namespace kiln::lang {

struct TracedArray {
  enum class Space : std::uint8_t { device, shared, local, constant };

  Value leaf;
  Space space;
  std::string name;  ///< For errors.
  int argument = -1;
  /// Of its start, unless it is an argument.
  int alignment = 16;
  /// The widest access that a local array allows. On the CPU, lanes take turns at this size.
  int granule = 0;
};

/// An open branch side, loop body or kernel body, or the rest of one that a jump may skip.
struct Scope {
  enum class Kind : std::uint8_t { kernel, side, loop, guard };

  Kind kind;
  Value condition;  ///< Of a side or a guard.
  ir::Region first_side;
  /// For the kernel and for a loop: variables that say whether this turn goes on, and whether there
  /// is another.
  Value is_active;
  Value is_running;
  ir::Id loop = -1;
  bool was_left = false;
  /// The outermost scope that a jump from inside this one leaves.
  std::size_t jumps_to = SIZE_MAX;
};

struct OpenSwitch {
  Value value;
  std::set<std::int64_t> labels;
  bool has_default = false;
};

class Tracer {
 public:
  /// Fills in `variant`, up to its module.
  static ir::Kernel trace(const Definition& kernel, const Call& call, Variant& variant);
  /// Notes the user's line for errors, if it is given.
  static Tracer& current(std::optional<Location> where = std::nullopt);

  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  template <class Exception = InvalidArgument, class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) const {
    fail<Exception>("{}: {}", builder.context(), fmt::format(message, std::forward<Args>(args)...));
  }

  /// The kernel's parameter for a slot, declared on first use.
  Value parameter_for(const Slot& slot, DType type);
  /// A power of two that the address of `part` in the array is a multiple of, up to `wanted` bytes.
  int alignment_of(const TracedArray& array, const Value& part, int part_bytes, int wanted);

  /// The number of a new site at the current line.
  Value add_site(runtime::Site site);
  void report_if(const Value& failed, runtime::Site::Kind kind, const std::string& problem,
                 const std::string& array, const Value& index, const Value& size);

  /// Notes that all threads of a block, or of a subgroup, must get here together.
  void require_convergence(bool of_block, const char* what);
  /// Has `step` run before the body, once all of that is known.
  void before_body(std::function<void()> step) { prologue_.push_back(std::move(step)); }

  const Call& call;
  Variant& variant;
  Builder builder;
  const bool checks_bounds;
  const bool checks_races;
  const bool is_fast_math;
  std::array<Value, 3> block_position;
  std::array<Value, 3> grid_size;
  std::vector<TracedArray> arrays;
  int local_bytes = 0;
  std::vector<Scope> scopes;
  std::vector<OpenSwitch> switches;
  /// A scope that a native `break`, `return` or `goto` left.
  std::optional<Location> abandoned;
  /// For the race checker: the barriers that this thread has passed, and its tags.
  Value epoch;
  Value tags;

 private:
  struct Convergence {
    ir::Id instruction;
    bool of_block;
    const char* what;
    Location where;
  };

  Tracer(const Definition& kernel, const Call& launch, Variant& result);
  void run_block(const Definition& kernel);
  void run_direct_grid(const Definition& kernel);
  void run_indirect_grid(const Definition& kernel);
  void check_convergence();

  std::map<std::tuple<Slot::Source, int, int>, Value> parameters_;
  std::vector<runtime::Site> sites_;
  std::vector<Convergence> convergences_;
  std::vector<std::function<void()>> prologue_;
  Tracer* outer_;
};

/// The blocks that loop over a grid whose size only the device knows.
std::int64_t resident_blocks(const ir::Target& target);
bool has_unit_stride(const Argument& strided);

/// Opens and closes the kernel's own scope, around its body.
void open_kernel_scope(Tracer& tracer);
void close_kernel_scope(Tracer& tracer);

/// An index as i32 or i64.
Value as_index(const Value& index);
/// The position of an access of `type` at a place, in units of that type.
Value index_of(const Place& place, DType type, int step = 0);

enum class Touch : std::uint8_t { read, write, atomic };
/// With `KILN_CHECK` on the CPU, checks an access to shared memory. Gives `Loaded::check`.
ir::Id check_races(Tracer& tracer, const Place& place, int bytes, Touch touch);

}  // namespace kiln::lang
