// The AIE API on the host. What is missing here fails to compile; docs/aie-api.md has the list.
#pragma once

// Kernels count on the AIE API to include these.
#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "../tegula/prelude.hpp"

#include "../tegula/api/arithmetic.hpp"
#include "../tegula/api/bfp16.hpp"
#include "../tegula/api/comparisons.hpp"
#include "../tegula/api/elementary.hpp"
#include "../tegula/api/iterators.hpp"
#include "../tegula/api/lookups.hpp"
#include "../tegula/api/memory.hpp"
#include "../tegula/api/mmul.hpp"
#include "../tegula/api/operators.hpp"
#include "../tegula/api/permutations.hpp"
#include "../tegula/api/products.hpp"
#include "../tegula/api/reductions.hpp"
#include "../tegula/api/sliding_mul.hpp"
#include "../tegula/api/streams.hpp"
