// This stands in for every header of MSVC's C and C++ libraries that CUDA's headers
// include. It has only what they need, and they declare the rest themselves.
#pragma once

#define NULL 0
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#define _ACRTIMP
#define _CRTIMP
#define __CRTDECL __cdecl

#ifdef __cplusplus
#define EXTERN_C extern "C"
#else
#define EXTERN_C
#endif

typedef unsigned long long size_t;
typedef long long ptrdiff_t;
typedef long clock_t;
typedef struct FILE FILE;

EXTERN_C void exit(int);
EXTERN_C double _j0(double);
EXTERN_C double _j1(double);
EXTERN_C double _jn(int, double);
EXTERN_C double _y0(double);
EXTERN_C double _y1(double);
EXTERN_C double _yn(int, double);
unsigned short _byteswap_ushort(unsigned short);
unsigned long _byteswap_ulong(unsigned long);
unsigned long long _byteswap_uint64(unsigned long long);

#ifdef __cplusplus
template <class T> bool isinf(T) throw();
template <class T> bool isnan(T) throw();
template <class T> bool isfinite(T) throw();

namespace std {
template <bool, class T> using enable_if_t = T;
template <class> constexpr bool is_arithmetic_v = true;
template <class T> T &&forward(T &);
template <class, class> using _Common_float_type_t = double;
}
#endif
