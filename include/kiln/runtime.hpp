#pragma once

// Devices, memory and streams, without tensors.

#include "kiln/core/error.hpp"
#include "kiln/runtime/allocators.hpp"
#include "kiln/runtime/interop.hpp"
#include "kiln/runtime/launch_graph.hpp"
#include "kiln/runtime/stats.hpp"
#include "kiln/runtime/vector.hpp"
