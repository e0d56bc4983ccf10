#!/bin/bash
# Cross-builds the library for aarch64, and runs pytest on it under qemu with the arguments given.
# It needs an x86-64 Debian with the packages g++-aarch64-linux-gnu and qemu-user, and writes only into build/arm.
set -euo pipefail
cd "$(dirname "$0")/.."
arm=$PWD/build/arm

if [ ! -e "$arm/ready" ]; then
  # Debian's Python for Arm is unpacked, not installed, so apt gets a state of its own.
  mkdir -p "$arm"/apt/{lists,archives}/partial
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o Dir::State::status=/dev/null -o "Dir::State::lists=$arm/apt/lists" -o "Dir::Cache=$arm/apt")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$arm"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$arm/root"; done

  # It takes this script for its own path, so that the tests' subprocesses run under qemu too.
  cat >"$arm/python" <<END
#!/bin/sh
export PYTHONHOME="$arm/root/usr" PYTHONPATH="$arm/packages"
exec qemu-aarch64 -cpu neoverse-n1 -L "$arm/root" -0 "\$0" "$arm/root/usr/bin/python3" "\$@"
END
  chmod +x "$arm/python"
  version=$("$arm/python" -c 'import platform; print(platform.python_version())')
  python -m pip install --quiet --upgrade --target "$arm/packages" --python-version "$version" --only-binary :all: \
    --platform manylinux_2_28_aarch64 numpy threadpoolctl pytest
  touch "$arm/ready"
fi

cmake -S . -B "$arm/objects" -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_CXX_FLAGS="-idirafter '$arm/root/usr/include'" -DPython_EXECUTABLE="$arm/python" \
  -DPython_INCLUDE_DIR="$(dirname "$arm"/root/usr/include/python3*/Python.h)"
cmake --build "$arm/objects"
rm -rf "$arm/packages/torchtwin"
cp -rp impl/torchtwin "$arm/packages"
cmake --install "$arm/objects" --prefix "$arm/packages"
exec "$arm/python" -m pytest "$@"
