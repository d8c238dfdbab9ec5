#pragma once

#include <kiln/kiln.hpp>
#include <string>

struct Dataset {
  kiln::Tensor images;  ///< `[count, 784]`, f32 in `[0, 1]`.
  kiln::Tensor labels;  ///< `[count]`, u8 below 10.
};

/// Reads the IDX files of the `train` or `t10k` part, gzipped or not, onto the default device.
/// Throws an error that names the file if one is missing, truncated or damaged.
Dataset load_dataset(const std::string& folder, const std::string& part);
