// What the AIE compilers give a kernel without any #include: types, annotations and intrinsics.
#pragma once

#include "annotations.hpp"
#include "intrinsics/arithmetic.hpp"
#include "intrinsics/conversions.hpp"
#include "intrinsics/core.hpp"
#include "intrinsics/lanes.hpp"
#include "intrinsics/products.hpp"
#include "intrinsics/shuffles.hpp"
