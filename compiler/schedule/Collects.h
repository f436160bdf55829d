// Sums the terms of an atomic add within each warp, where many of them go to one element.
#pragma once

#include "dialects/warp/Warp.h"

namespace attile {

/// Does so for each add to one element for a column, or for a diagonal, of `rows` by `columns`.
void collectAdds(warp::BlockOp block, tile::AxisAttr rows, tile::AxisAttr columns);

} // namespace attile
