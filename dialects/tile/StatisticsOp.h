// The one op of the tile dialect that only the forward pass of a gradient has.
#pragma once

#include "dialects/tile/Tile.h"

#define GET_OP_CLASSES
#include "dialects/tile/statistics.h.inc"
