// A 3-D U-Net learns to tell brain from skull on one side of a head, and is scored on the other side.
#include <filesystem>

#include "example.hpp"
#include "nifti.hpp"
#include "png.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/training.hpp"

namespace {

namespace nn = xg::nn;
using xg::all, xg::Index, xg::range, xg::Tensor;

struct Block {
  nn::Scope s;
  Index inputs, outputs;
  nn::Conv3d c1{s / "c1", inputs, outputs, 3, {.padding = 1}, {.bias = false}};
  nn::BatchNorm norm{s / "norm", outputs};
  nn::Conv3d c2{s / "c2", outputs, outputs, 3, {.padding = 1}};

  Tensor operator()(const Tensor& x, nn::Mode mode) const { return relu(c2(relu(norm(c1(x), mode)))); }
};

struct UNet {
  nn::Scope s{};
  Block down1{s / "down1", 1, 8}, down2{s / "down2", 8, 16}, bottom{s / "bottom", 16, 32};
  nn::ConvTranspose3d grow2{s / "grow2", 32, 16, 2, {.stride = 2}},
      grow1{s / "grow1", 16, 8, 2, {.stride = 2}};
  Block up2{s / "up2", 32, 16}, up1{s / "up1", 16, 8};
  nn::Conv3d out{s / "out", 8, 1, 1};

  /// For each voxel of `scans` (batch, z, y, x), the logit that it is brain.
  Tensor operator()(const Tensor& scans, nn::Mode mode) const {
    const Tensor fine = down1(expand_dims(scans, 1), mode);
    const Tensor middle = down2(max_pool3d(fine, 2), mode);
    Tensor x = dropout(bottom(max_pool3d(middle, 2), mode), 0.1, mode);
    x = up2(xg::concatenate({middle, grow2(x)}, 1), mode);
    x = up1(xg::concatenate({fine, grow1(x)}, 1), mode);
    return squeeze(out(x), 1);
  }
};

/// The scan and the brain's mask as (2, z, y, x), at 2 mm, and cropped so that each half can be halved twice.
Tensor read_head(const std::string& folder) {
  if (!std::filesystem::is_directory(folder)) {
    xg::fail(
        "brain_mri", "there is no folder ", folder,
        "; install Debian's mricron-data, or name a folder with ch2.nii.gz and ch2bet.nii.gz with --data");
  }
  const Tensor both = xg::stack(
      {read_nifti(folder + "/ch2.nii.gz") / 128, (read_nifti(folder + "/ch2bet.nii.gz") > 0) * 1.0});
  const Tensor coarse = avg_pool3d(both(xg::newaxis, all, range(0, 176), range(0, 216), range(2, 178)), 2)(0);
  return xg::stack({coarse(0), coarse(1) > 0.5});
}

/// A cube from `half`, often at its edge, mirrored half of the time.
Tensor random_patch(Tensor half) {
  constexpr Index side = 32;
  for (const Index axis : {1, 2, 3}) {
    const Index last = half.size(axis) - side;
    const auto start = clip(xg::randint(-side / 4, last + (side / 4), {}), 0, last).item<Index>();
    half = slice(half, axis, start, start + side);
  }
  return xg::bernoulli(0.5).item<bool>() ? flip(half, 3) : half;
}

/// A slice in grey, with green where brain was found, red where it was wrongly found, and blue where missed.
void draw(const std::string& path, const Tensor& scan, const Tensor& found, const Tensor& brain) {
  const Tensor marks = xg::stack({found > brain, 0.3 * found * brain, found < brain}, -1);
  const Tensor picture = flip(0.7 * expand_dims(scan, -1) + marks, 0);
  write_png(path, repeat(repeat(picture, 5, 0), 5, 1));
}

void run(const Flags& flags) {
  const std::vector<Tensor> halves = split(read_head(flags["data"].as<std::string>()), 2, 3);
  const auto steps = flags["steps"].as<Index>();

  const UNet net;
  const xg::Adam adam(net.s.parameters(), {.learning_rate = 0.005});
  const xg::Schedule schedule(adam, xg::cosine_decay(steps));
  const auto step = xg::compile([&](const Tensor& patches) {
    const xg::Graph graph;
    Tensor loss = binary_cross_entropy_with_logits(net(patches(0), nn::Mode::train), patches(1));
    adam.step(graph.grad(loss, adam.parameters()));
    schedule.step();
    return loss;
  });
  xg::Progress progress("training", steps);
  for (Index i = 0; i < steps; ++i)
    progress.update(step(xg::stack({random_patch(halves[0]), random_patch(halves[0])}, 1)));

  const Tensor scan = halves[1](0);
  const Tensor brain = halves[1](1);
  const Tensor found = net(scan(xg::newaxis), nn::Mode::eval)(0) > 0;
  const auto path = flags["picture"].as<std::string>();
  draw(path, scan(40), found(40), brain(40));
  std::cout << "wrote " << path << '\n';
  print_score("dice", (2 * sum(found * brain) / sum(found + brain)).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{"brain_mri",
                        "Separates brain from skull in an MRI scan, with a 3-D U-Net.",
                        {flag<std::string>("data", "A folder with ch2.nii.gz and ch2bet.nii.gz",
                                           "/usr/share/mricron/templates"),
                         flag<Index>("steps", "Steps of two patches each", "500"),
                         flag<std::string>("picture", "Where to write a slice", "brain_mri.png")},
                        run};
  return example.main(argc, argv);
}
