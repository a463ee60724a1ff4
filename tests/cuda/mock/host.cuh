// What CUDA gives a kernel, for a C++ compiler. It includes nothing, so that a kernel builds quickly.
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static

struct Position {
  unsigned x;
};
struct Thread {
  Position index, block, count;
  void (*barrier)();
};
extern "C" {
Thread this_thread;
}
#define threadIdx this_thread.index
#define blockIdx this_thread.block
#define blockDim this_thread.count
#define __syncthreads this_thread.barrier

#define UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
#define BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(nearbyint) UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1)
UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(atan) UNARY(tanh) UNARY(erf)
UNARY(lgamma) BINARY(pow) BINARY(copysign)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);

inline double erfcx(long double x) { return __builtin_expl(x * x) * __builtin_erfcl(x); }
inline float erfcxf(float x) { return erfcx(x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline unsigned long long atomicExch(unsigned long long* at, unsigned long long value) {
  return __atomic_exchange_n(at, value, __ATOMIC_RELAXED);
}
