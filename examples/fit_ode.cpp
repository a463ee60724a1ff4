// Fits the Lotka-Volterra equations to the Hudson's Bay Company's pelt counts. The simulation is ordinary C++
// over a number type, and xg::Real in place of double makes it differentiable.
#include "example.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/real.hpp"

namespace {

using xg::Tensor;

// In thousands, for each year from 1900 to 1920.
constexpr std::array hares{30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
                           40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6,  14.6, 16.2, 24.7};
constexpr std::array lynxes{4.0, 6.1,  9.8,  35.2, 59.4, 41.7, 19.0, 13.0, 8.3,  9.1, 7.4,
                            8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7,  10.1, 8.6};
constexpr std::array names{"hares' growth",       "hares eaten per lynx", "lynxes' decline",
                           "lynxes fed per hare", "hares in 1900",        "lynxes in 1900"};

/// The logarithm of each simulated count over the real one. It integrates by the midpoint rule.
template <class T>
std::vector<T> misfits(const std::array<T, names.size()>& parameters) {
  using std::log;
  constexpr int steps_a_year = 40;
  constexpr double dt = 1.0 / steps_a_year;
  auto [growth, eaten, decline, fed, hare, lynx] = parameters;
  std::vector<T> found;
  for (std::size_t year = 0; year < hares.size(); ++year) {
    found.push_back(log(hare / hares[year]));
    found.push_back(log(lynx / lynxes[year]));
    for (int i = 0; i < steps_a_year; ++i) {
      const T mid_hare = hare + dt / 2 * hare * (growth - eaten * lynx);
      const T mid_lynx = lynx + dt / 2 * lynx * (fed * hare - decline);
      hare += dt * mid_hare * (growth - eaten * mid_lynx);
      lynx += dt * mid_lynx * (fed * mid_hare - decline);
    }
  }
  return found;
}

/// The fit is of the parameters' logarithms, which keeps them positive.
Tensor residuals(const Tensor& logarithms) {
  std::array<xg::Real, names.size()> parameters;
  for (std::size_t i = 0; i < names.size(); ++i) parameters[i] = exp(xg::Real(logarithms(i)));
  std::vector<Tensor> found;
  for (const xg::Real& misfit : misfits(parameters)) found.push_back(misfit.tensor());
  return stack(found);
}

double rms(const Tensor& logarithms) { return sqrt(mean(square(residuals(logarithms)))).item<double>(); }

void run(const Flags& flags) {
  Tensor fit = log(xg::tensor({0.6, 0.03, 0.6, 0.02, hares[0], lynxes[0]}));
  for (int i = 0; i < flags["steps"].as<int>(); ++i) {
    // Gauss-Newton: solve the linearised problem, and shorten a step that makes things worse.
    const double before = rms(fit);
    Tensor step = lstsq(xg::jacobian(residuals)(fit), -residuals(fit));
    while (!(rms(fit + step) <= before)) step /= 2;
    fit += step;
    std::cerr << "step " << i + 1 << "  error " << rms(fit) << '\n';
    if (max(abs(step)).item<double>() < 1e-6) break;
  }
  for (std::size_t i = 0; i < names.size(); ++i) print_score(names[i], exp(fit(i)).item<double>(), 4);
  print_score("rms log error", rms(fit), 4);
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{"fit_ode",
                        "Calibrates a simulation of hares and lynxes against 21 years of counts.",
                        {flag<int>("steps", "The most steps of Gauss-Newton", "30")},
                        run};
  return example.main(argc, argv);
}
