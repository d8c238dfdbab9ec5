# shellcheck shell=bash
# What the scripts share: installing packages on Debian 12 or Ubuntu 24.04, and building.
# Source it from the repository's root.

declare -A package_groups=(
  [build]="g++ cmake ninja-build make libfmt-dev libxxhash-dev zlib1g-dev libcli11-dev
           libdlpack-dev nlohmann-json3-dev opencl-c-headers libllvm16"
  [data]="dataset-fashion-mnist"
  [test]="libgtest-dev librapidcheck-dev ocl-icd-libopencl1 pocl-opencl-icd python3"
  [bench]="libclblast-dev python3-venv python3-dev"
  [lint]="clang-format-16 clang-tidy-16 shellcheck git python3 python3-venv"
)

# install_packages GROUP...
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu: install the packages in scripts/lib/setup.sh yourself."
    return
  fi
  local group package missing=() as_root=()
  for group in "$@"; do
    for package in ${package_groups[$group]}; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
    done
  done
  ((${#missing[@]})) || return 0
  echo "Installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# build_kiln TARGET [CMAKE_OPTION...]
build_kiln() {
  local generator=()
  [[ -f build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S . -B build "${generator[@]}" "${@:2}"
  cmake --build build --parallel "$(nproc)" --target "$1"
}
