# What ./dev installs where Debian's packages or a supported compiler are not available.
name: xgrad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx >=16
  - cmake >=4.4
  - meson >=1.4
  - ninja
  - pkg-config
  - xtensor >=0.27.1
  - xtl >=0.8.2
  - nlohmann_json
  - libzip
  - libiconv
  - dlpack
  - cxxopts
  - zlib
  - doctest >=2.5.2
  - libonnx
  - libprotobuf
  - openmpi
