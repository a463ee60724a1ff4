#include "xgrad/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <iostream>

namespace xg {
namespace {

constexpr Index bar_width = 20;

/// The width of the terminal that `out` writes to, or 0 if it is none that can redraw a line.
int terminal_columns(const std::ostream* out) {
  if (out != &std::cout && out != &std::cerr && out != &std::clog) return 0;
  const char* kind = std::getenv("TERM");
  if (kind != nullptr && std::string_view(kind) == "dumb") return 0;
  winsize size{};
  if (ioctl(out == &std::cout ? STDOUT_FILENO : STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::string duration(double seconds) {
  std::ostringstream text;
  const long whole = std::lround(seconds);
  text << std::fixed << std::setfill('0');
  if (whole < 60) {
    text << std::setprecision(seconds < 1 ? 2 : 1) << seconds << 's';
  } else if (whole < 3600) {
    text << whole / 60 << 'm' << std::setw(2) << whole % 60 << 's';
  } else {
    text << whole / 3600 << 'h' << std::setw(2) << whole / 60 % 60 << 'm';
  }
  return text.str();
}

}  // namespace

Progress::Progress(std::string label, Index steps, const ProgressOptions& options)
    : label_(std::move(label)),
      steps_(steps),
      out_(options.out != nullptr ? options.out : &std::cerr),
      redraw_(options.redraw.value_or(terminal_columns(out_) > 0)),
      seconds_between_(options.seconds_between.value_or(redraw_ ? 0.1 : 10)) {
  if (steps < 0) fail("Progress", "the number of steps is ", steps, "; it cannot be negative");
}

Progress::~Progress() {
  try {
    if (done_ > 0 && done_ != steps_) report(true);
  } catch (const std::exception&) {
    // A report that cannot be written is no reason to end the program.
    return;
  }
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::update(double loss) {
  ++done_;
  total_loss_ += loss;
  const double now = seconds();
  if (done_ != steps_ && now - reported_at_ < seconds_between_) return;
  reported_at_ = now;
  report(done_ == steps_);
}

void Progress::report(bool last) const {
  const double taken = seconds();
  const double rate = static_cast<double>(done_) / taken;
  std::ostringstream line;
  line << label_ << "  ";
  if (redraw_) {
    const Index filled = done_ < steps_ ? bar_width * done_ / steps_ : bar_width;
    line << '[' << std::string(filled, '#') << std::string(bar_width - filled, '.') << "] ";
  }
  line << done_ << '/' << steps_ << "  loss " << std::setprecision(4) << mean_loss() << "  ";
  line << std::fixed << std::setprecision(rate < 10 ? 2 : 0) << rate << "/s  ";
  if (last || done_ > steps_) {
    line << "in " << duration(taken);
  } else {
    line << duration(static_cast<double>(steps_ - done_) / rate) << " left";
  }

  std::string text = line.str();
  if (redraw_) {
    // A line that wraps cannot be drawn over.
    const int columns = terminal_columns(out_);
    text = '\r' + (last || columns == 0 ? text : text.substr(0, columns - 1)) + "\x1b[K";
  }
  if (last || !redraw_) text += '\n';
  *out_ << text << std::flush;
}

}  // namespace xg
