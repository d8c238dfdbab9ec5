#pragma once

#include <vector>

#include "common/workload.hpp"

// Kiln's workloads, written in its public API. They run on the default device.
namespace bench {

std::vector<WorkloadType> memory_bound_workloads();
std::vector<WorkloadType> product_workloads();
/// Work so small that the cost of a call is all that counts.
std::vector<WorkloadType> latency_workloads();
std::vector<WorkloadType> training_workloads();

}  // namespace bench
