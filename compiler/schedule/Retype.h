// Changes the axes of tiles in place.
#pragma once

#include "dialects/tile/Tile.h"

#include <mlir/IR/AttrTypeSubElements.h>

namespace attile {

/// Replaces the type of every tile under `root`.
inline void retypeTiles(mlir::Operation *root, llvm::function_ref<mlir::Type(tile::TileType)> to) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](tile::TileType type) { return std::pair(to(type), mlir::WalkResult::skip()); });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// Gives each axis of every tile under `root` the size that `sizeOf` says.
inline void resizeTiles(mlir::Operation *root, llvm::function_ref<int64_t(tile::AxisAttr)> sizeOf) {
  retypeTiles(root, [&](tile::TileType type) {
    auto axes = llvm::map_to_vector(type.getAxes(), [&](tile::AxisAttr axis) {
      return tile::AxisAttr::get(axis.getName(), sizeOf(axis));
    });
    return tile::typeOver(axes, type.getElementType());
  });
}

} // namespace attile
