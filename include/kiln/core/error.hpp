#pragma once

#include <stdexcept>

namespace kiln {

/// The base of every exception that Kiln throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A shape, type, axis or value that the operation cannot take.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// An index that came from data was out of range. Thrown on reading a result that depends on it.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// A kernel's assertion failed, or `KILN_CHECK` found a fault in its use of shared memory.
class KernelError : public Error {
 public:
  using Error::Error;
};

/// The device or its memory limit has no room. Nothing has changed, and the call can be retried.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A device is missing, lacks a feature, or its driver or compiler failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A bug in Kiln.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace kiln
