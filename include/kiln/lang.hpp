#pragma once

// The kernel language, with devices, memory and streams, and without tensors.

#include "kiln/lang/control.hpp"
#include "kiln/lang/hopper.hpp"
#include "kiln/lang/kernel.hpp"
#include "kiln/runtime.hpp"
