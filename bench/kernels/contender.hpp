#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kernels/problem.hpp"

namespace bench::kernels {

/// A problem's kernel, ready to run. The problem and its buffers must outlive it.
struct Contender {
  Call call;
  Call wait;
  /// The output of one call on the problem's own arguments, whatever ran before.
  std::function<Bytes()> fresh_output;
};

/// For a kernel that runs on Kiln's current stream and on its buffers.
inline Contender on_kiln_stream(const Call& call, const Problem& problem, Buffers& buffers) {
  return {call, [] { kiln::synchronize(); },
          [call, &problem, &buffers] {
            kiln::copy(problem.arguments.back().bytes, buffers.back().span());
            // Kiln cannot see a peer's launch, and so cannot order the copies around it.
            kiln::synchronize();
            call();
            kiln::synchronize();
            return buffers.back().to_vector();
          }};
}

/// The peer's text of a problem, after a prelude that defines its macros for one language.
inline std::string with_prelude(const char* prelude, const Problem& problem) {
  return "#define BLOCK " + std::to_string(block_threads) + "\n#define TILE " +
         std::to_string(tile_side) + prelude + problem.peer_source;
}

class Peer {
 public:
  virtual ~Peer() = default;

  virtual std::string description() const = 0;
  virtual Contender prepare(const Problem& problem, Buffers& buffers) const = 0;
};

/// OpenCL C on PoCL's CPU device.
std::unique_ptr<Peer> pocl_peer();
/// CUDA C++ on the default device.
std::unique_ptr<Peer> cuda_peer();

}  // namespace bench::kernels
