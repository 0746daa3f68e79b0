#pragma once

#include "tegula/prelude.hpp"
