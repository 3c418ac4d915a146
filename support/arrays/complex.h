/* <complex.h>, with the CMPLX and CMPLXL that glibc defines only for GCC. */
#ifndef HLOC_SUPPORT_ARRAYS_COMPLEX_H
#define HLOC_SUPPORT_ARRAYS_COMPLEX_H

#include <complex.h>

#ifndef CMPLX
#define CMPLX(real, imaginary) __builtin_complex((double)(real), (double)(imaginary))
#define CMPLXL(real, imaginary) __builtin_complex((long double)(real), (long double)(imaginary))
#endif

#endif
