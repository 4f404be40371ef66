// What a table of sums adds up for each pair of numbers; see register_tile.inc.
#pragma once

namespace specfast {

enum class Term { kProduct, kSquaredDifference, kAbsoluteDifference };

}  // namespace specfast
