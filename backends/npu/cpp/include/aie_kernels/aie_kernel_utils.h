#pragma once

#if __has_include_next(<aie_kernels/aie_kernel_utils.h>)
#include_next <aie_kernels/aie_kernel_utils.h>
#else
#include <aie_kernel_utils.h>
#endif
