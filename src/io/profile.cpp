#include "xgrad/profile.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <iomanip>
#include <map>

#include "io/file.hpp"
#include "io/text.hpp"
#include "io/watching.hpp"

namespace xg {
namespace {

using detail::Arrays;

/// While the function runs it keeps shapes as numbers, since text would take longer than a small op.
class Timer : public detail::Watcher {
 public:
  void starting(const Op& op) override {
    const Op* rule = io::running_rule();
    Record& record = records_.emplace_back();
    record.call.op = op.name();
    if (rule != nullptr) record.call.gradient_of = rule->name();
    record.op = &op;
    open_.push_back(&record);
    record.call.start = now();
  }

  void finished(const Op& op, Arrays inputs, Arrays outputs, Arrays /*written*/) override {
    const double end = now();
    while (open_.back()->op != &op) open_.pop_back();  // Those threw.
    Record& record = *open_.back();
    open_.pop_back();
    record.finished = true;
    record.call.seconds = end - record.call.start;
    record.call.own_seconds += record.call.seconds;
    if (!open_.empty()) open_.back()->call.own_seconds -= record.call.seconds;
    record.inputs = layouts_of(inputs);
    record.outputs = layouts_of(outputs);
  }

  Profile result() {
    Profile profile{.calls = {}, .seconds = now()};
    for (Record& record : records_) {
      if (!record.finished) continue;
      record.call.inputs = describe(record.inputs);
      record.call.outputs = describe(record.outputs);
      profile.calls.push_back(std::move(record.call));
    }
    return profile;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Layouts = std::vector<std::pair<DType, Shape>>;
  struct Record {
    Profile::Call call;
    const Op* op = nullptr;
    Layouts inputs, outputs;
    bool finished = false;
  };

  static Layouts layouts_of(Arrays arrays) {
    Layouts layouts;
    layouts.reserve(arrays.size());
    for (const Array* array : arrays) layouts.emplace_back(array->dtype, array->shape);
    return layouts;
  }

  static std::string describe(const Layouts& layouts) {
    std::ostringstream text;
    for (const auto& [dtype, shape] : layouts)
      text << (text.view().empty() ? "" : ", ") << dtype << ' ' << shape;
    return text.str();
  }

  double now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  std::deque<Record> records_;
  std::vector<Record*> open_;  // An op's compute may call other ops.
  Clock::time_point start_ = Clock::now();
};

std::string microseconds(double seconds) { return io::fixed(seconds * 1e6, 3); }

}  // namespace

Profile profile(const std::function<void()>& f) {
  io::require_watchable("profile", f);
  Timer timer;
  f();
  return timer.result();
}

std::vector<Profile::Total> Profile::totals() const {
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> rows;
  std::vector<Total> totals;
  for (const Call& call : calls) {
    const auto [row, is_new] = rows.try_emplace({call.op, call.gradient_of}, totals.size());
    if (is_new) totals.push_back({call.op, call.gradient_of});
    ++totals[row->second].calls;
    totals[row->second].seconds += call.own_seconds;
  }
  std::ranges::stable_sort(totals, std::greater(), &Total::seconds);
  return totals;
}

std::string Profile::trace_json() const {
  std::string json = R"({"displayTimeUnit":"ns","traceEvents":[)";
  json += R"({"name":"thread_name","ph":"M","pid":1,"tid":1,"args":{"name":"xgrad ops"}})";
  for (const Call& call : calls) {
    const bool forward = call.gradient_of.empty();
    json += ",\n{\"name\":" + io::json_string(call.op) + R"(,"cat":")" + (forward ? "op" : "gradient") +
            R"(","ph":"X","pid":1,"tid":1,"ts":)" + microseconds(call.start) +
            ",\"dur\":" + microseconds(call.seconds) + R"(,"args":{"inputs":)" +
            io::json_string(call.inputs) + ",\"outputs\":" + io::json_string(call.outputs) +
            (forward ? "" : ",\"gradient_of\":" + io::json_string(call.gradient_of)) + "}}";
  }
  return json + "\n]}\n";
}

void Profile::save_trace(const std::filesystem::path& path) const {
  io::write_file("save_trace", path, trace_json());
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  std::ostringstream table;
  const auto row = [&](const std::string& name, double seconds, Index calls) {
    table << '\n'
          << std::setw(6) << io::fixed(profile.seconds > 0 ? 100 * seconds / profile.seconds : 0, 1) << '%'
          << std::setw(11) << io::fixed(seconds * 1e3, 3) << std::setw(8)
          << (calls > 0 ? std::to_string(calls) : "") << std::setw(11)
          << (calls > 0 ? io::fixed(seconds * 1e6 / static_cast<double>(calls), 1) : "") << "  " << name;
  };
  table << "  share   total ms   calls    each us  op";
  double outside = profile.seconds;
  for (const auto& [op, gradient_of, calls, seconds] : profile.totals()) {
    row(gradient_of.empty() ? op : op + ", in the gradient of " + gradient_of, seconds, calls);
    outside -= seconds;
  }
  row("(between ops)", outside, 0);
  row("(all)", profile.seconds, std::ssize(profile.calls));
  return out << table.view();
}

}  // namespace xg
