// The collectives are ops that are not pure, so `compile` keeps each one, in program order and on the
// calling thread.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "graph/call.hpp"
#include "kernels/cpu/cast.hpp"
#include "kernels/dispatch.hpp"
#include "mpi/communicator.hpp"
#include "xgrad/index.hpp"
#include "xgrad/mpi.hpp"

namespace xg::mpi {
namespace {

class Collective : public Op {
 public:
  Collective(std::shared_ptr<Communicator> communicator, const Signature& signature)
      : communicator_(std::move(communicator)), signature_(signature) {}
  std::string_view name() const override { return signature_.op(); }

 protected:
  /// Checks the call, with its operands' layouts, against the other ranks'.
  const Communicator& agreed(const ComputeContext& ctx) const {
    Signature signature = signature_;
    for (const Array* input : ctx.input_arrays()) signature.add(*input);
    communicator_->agree(signature);
    return *communicator_;
  }

 private:
  std::shared_ptr<Communicator> communicator_;
  Signature signature_;
};

/// All of its inputs are mutable. With none it is a barrier.
class Broadcast : public Collective {
 public:
  Broadcast(std::shared_ptr<Communicator> communicator, const Signature& signature, int root)
      : Collective(std::move(communicator), signature), root_(root) {}

  void infer(InferContext& /*ctx*/) const override {}
  void compute(ComputeContext& ctx) const override {
    const Communicator& ranks = agreed(ctx);
    for (Index i = 0; i < ctx.input_count(); ++i) ranks.broadcast(ctx.input_mut_array(i), root_);
  }

 private:
  int root_;
};

/// The last input is this rank's weight. It travels in the same message, after the weighted values.
class Average : public Collective {
 public:
  using Collective::Collective;

  void infer(InferContext& ctx) const override {
    for (Index i = 0; i + 1 < ctx.input_count(); ++i) {
      const Array& x = ctx.input(i);
      if (!is_differentiable(x.dtype))
        fail(name(), "it takes float32 or float64, not ", x.dtype, "; cast it first");
      ctx.add_output(x.shape, x.dtype);
    }
  }

  void compute(ComputeContext& ctx) const override {
    DType widest = DType::f32;
    Index count = 0;
    for (Index i = 0; i < ctx.output_count(); ++i) {
      widest = std::max(widest, ctx.input_array(i).dtype);
      count += ctx.input_array(i).size;
    }
    kernels::with_float(widest, [&]<class T>() { average<T>(ctx, count); });
  }

 private:
  template <class T>
  void average(const ComputeContext& ctx, Index count) const {
    const kernels::Scratch<T> message(count + 1);
    const auto each_part = [&](const auto& visit) {
      T* start = message.data();
      for (Index i = 0; i < ctx.output_count(); start += ctx.output_array(i++).size) {
        visit(i, Array(start, dtype_of<T>, ctx.output_array(i).shape));
      }
    };
    const std::span values(message.data(), count);
    const T weight = message[count] =
        static_cast<T>(*ctx.input_array(ctx.output_count()).template as<double>());
    each_part([&](Index i, const Array& part) { kernels::cast(ctx.input_array(i), part); });
    if (weight == 0) std::ranges::fill(values, 0);
    for (T& value : values) value *= weight;

    agreed(ctx).sum(Array(message.data(), dtype_of<T>, {count + 1}));

    const T total = message[count];
    if (total == 0) fail(name(), "every rank has weight 0, so there is nothing to average");
    for (T& value : values) value /= total;
    each_part([&](Index i, const Array& part) { kernels::cast(part, ctx.output_array(i)); });
  }
};

std::vector<Tensor> averages(const std::shared_ptr<Communicator>& communicator, std::vector<Tensor> values,
                             double weight) {
  const Signature signature("mpi::average");
  if (!(weight >= 0 && std::isfinite(weight)))
    fail(signature.op(), "the weight is ", weight, "; it must be 0 or more, and finite");
  values.push_back(scalar(weight));
  return detail::call_all(detail::make_op<Average>(communicator, signature), values);
}

}  // namespace

World::World() : communicator_(std::make_shared<Communicator>()) {}
World::~World() { communicator_->leave(); }

int World::rank() const { return communicator_->rank(); }
int World::size() const { return communicator_->size(); }

void World::broadcast(const State& state, int root) const {
  Signature signature("mpi::broadcast");
  if (root < 0 || root >= size())
    fail(signature.op(), "the root is ", root, ", and the ranks are 0 to ", size() - 1);
  signature.add(root);
  std::vector<detail::Argument> variables;
  std::unordered_set<std::uint64_t> seen;
  for (const auto& [name, variable] : state) {
    signature.add(name);
    if (seen.insert(variable.id()).second) variables.push_back(detail::write(variable));
  }
  detail::Outputs none;
  detail::call_into(none, detail::make_op<Broadcast>(communicator_, signature, root), variables);
}

void World::barrier() const {
  detail::call_all(detail::make_op<Broadcast>(communicator_, Signature("mpi::barrier"), 0), {});
}

Tensor World::shard(const Tensor& rows) const {
  if (rows.rank() == 0) fail("mpi::shard", "a tensor of no axes has no rows to share");
  // Rank 0 gets a longer run first, so it has rows whenever any rank does.
  const auto start_of = [&](Index part) { return ((rows.size(0) * part) + size() - 1) / size(); };
  return rows(range(start_of(rank()), start_of(rank() + 1)));
}

Gradients World::average(const Gradients& gradients, double weight) const {
  std::vector<Tensor> values;
  for (const Gradients::Entry& entry : gradients) values.push_back(entry.gradient);
  values = averages(communicator_, std::move(values), weight);
  Gradients result = gradients;
  auto next = values.begin();
  result.for_each_gradient([&](Tensor& gradient) { gradient = std::move(*next++); });
  return result;
}

Tensor World::average(const Tensor& x, double weight) const {
  return averages(communicator_, {x}, weight).front();
}

}  // namespace xg::mpi
