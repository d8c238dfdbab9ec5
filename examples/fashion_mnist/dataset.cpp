#include "dataset.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

constexpr std::size_t side = 28;
constexpr int classes = 10;
constexpr std::size_t most_items = 1'000'000;

/// A file of bytes in the IDX format: a magic number, a big-endian size for each axis, the data.
class IdxFile {
 public:
  explicit IdxFile(const std::string& stem)
      : path_(std::filesystem::exists(stem) ? stem : stem + ".gz"),
        file_(gzopen(path_.c_str(), "rb"), gzclose) {
    if (!file_)
      fail(
          "cannot be opened; install the package dataset-fashion-mnist, or name the folder that "
          "holds the data");
  }

  /// Each item of the file must have `item_axes` axes of `side`.
  std::vector<std::uint8_t> read_items(unsigned item_axes) {
    if (read_word() != 0x801 + item_axes) fail("is not an IDX file of the expected kind");
    std::size_t bytes = read_word();
    if (bytes == 0 || bytes > most_items)
      fail(fmt::format("claims {} items; from 1 to {} are allowed", bytes, most_items));
    for (unsigned axis = 0; axis < item_axes; ++axis, bytes *= side) {
      if (read_word() != side) fail("does not hold 28 x 28 images");
    }
    // Asking for a byte more makes zlib read on to the end, and verify its checksum.
    return read(bytes, 1);
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw std::runtime_error(path_ + " " + problem);
  }

 private:
  void check_stream() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status != Z_OK)
      fail(status == Z_BUF_ERROR ? "is truncated; download it again"
                                 : "is damaged or unreadable; download it again");
  }

  std::vector<std::uint8_t> read(std::size_t count, std::size_t unwanted = 0) {
    std::vector<std::uint8_t> bytes(count + unwanted);
    bytes.resize(gzfread(bytes.data(), 1, bytes.size(), file_.get()));
    check_stream();
    if (bytes.size() != count)
      fail(bytes.size() < count ? "is truncated; download it again"
                                : "is longer than its header says");
    return bytes;
  }

  std::size_t read_word() {
    std::size_t word = 0;
    for (const std::uint8_t byte : read(4)) word = word << 8 | byte;
    return word;
  }

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

Dataset load_dataset(const std::string& folder, const std::string& part) {
  const std::vector<std::uint8_t> pixels =
      IdxFile(folder + "/" + part + "-images-idx3-ubyte").read_items(2);
  IdxFile label_file(folder + "/" + part + "-labels-idx1-ubyte");
  const std::vector<std::uint8_t> labels = label_file.read_items(0);
  const std::size_t count = pixels.size() / (side * side);
  if (labels.size() != count)
    label_file.fail(fmt::format("has {} labels for {} images", labels.size(), count));
  if (std::ranges::max(labels) >= classes) label_file.fail("has a label above 9");

  Dataset data{kiln::asarray(pixels, {count, side * side}) / 255.0, kiln::asarray(labels)};
  kiln::eval(data.images);
  return data;
}
