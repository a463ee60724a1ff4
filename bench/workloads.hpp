// The benchmark's models, written as a user would write them.
#pragma once
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "xgrad/random.hpp"

namespace bench {

/// Gives a model its sizes, its parameters and its batch.
class Setup {
 public:
  /// With a `folder`, every tensor is read from the .npy file of its name there.
  Setup(std::map<std::string, xg::Index> sizes, std::filesystem::path folder, xg::Mode mode)
      : sizes_(std::move(sizes)), folder_(std::move(folder)), mode_(mode) {}

  xg::Index size(const std::string& name, xg::Index usual);
  xg::Tensor data(const std::string& name, const xg::Tensor& drawn) const;
  xg::Variable parameter(const std::string& name, const xg::Tensor& drawn);

  xg::Mode mode() const { return mode_; }
  const std::vector<xg::Variable>& parameters() const { return parameters_; }
  /// The sizes that were given and never asked for.
  const std::map<std::string, xg::Index>& unused_sizes() const { return sizes_; }

 private:
  std::map<std::string, xg::Index> sizes_;
  std::filesystem::path folder_;
  xg::Mode mode_;
  std::vector<xg::Variable> parameters_;
};

struct Model {
  xg::Tensor x, y;
  std::function<xg::Tensor(const xg::Tensor& x, const xg::Tensor& y)> loss;
};

const std::map<std::string, Model (*)(Setup&)>& models();

/// A damped pendulum's angle after 1,000 Euler steps: 8,000 float64 ops.
xg::Tensor pendulum(const xg::Tensor& pull, const xg::Tensor& drag);

}  // namespace bench
