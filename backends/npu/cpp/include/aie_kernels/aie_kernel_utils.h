#pragma once

#include "../aie_kernel_utils.h"
