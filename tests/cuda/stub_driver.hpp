#pragma once

struct LaunchCounts {
  int legal = 0, illegal = 0;
};

extern "C" LaunchCounts* get_launch_counts();
