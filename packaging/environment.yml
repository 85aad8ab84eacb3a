# The compiler and the libraries that a wheel is built with.
channels: [conda-forge]
dependencies:
  - gxx_linux-64=12
  - sysroot_linux-64=2.28
  - cli11=2
  - fmt=12
  - libboost-devel=1.91
  - nlohmann_json=3
  - xxhash=0.8
