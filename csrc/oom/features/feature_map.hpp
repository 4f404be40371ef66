// How a run of frames becomes a vector of features.
#pragma once

#include <vector>

#include "oom/features/warp.hpp"
#include "runtime/views.hpp"

namespace specfast::oom {

constexpr Index kMaxFeatures = 4096;

struct FeatureMap {
  enum class Kind {
    kCoordinates,  // the coordinates themselves
    kGaussian,     // exp(-|coordinates - center|²)
    kPartition,    // the same, divided by their sum
  };

  // A column x gives the coordinate scale * (x - origin) or, if it has a period, the two
  // coordinates scale * cos and scale * sin of 2π (x - origin) / period.
  struct Column {
    double origin, scale, period;
  };

  Kind kind;
  std::vector<Column> columns;
  // Frames per feature vector: the order, or 1 where Python has computed the features.
  int frames;
  // (n_features, frames * n_directions); unused by kCoordinates.
  std::vector<double> centers;
  // Evaluate and multiply in float32. Sums over tiles are float64 either way.
  bool single;
  // Applied to their columns before anything else.
  std::vector<Warp> warps = {};
  // (n_coordinates, n_directions): the centers lie among these directions. If it is empty, the
  // directions are the coordinates.
  std::vector<double> projection = {};

  Index n_coordinates() const {
    Index count = 0;
    for (const Column& column : columns) count += column.period > 0 ? 2 : 1;
    return count;
  }
  Index n_directions() const {
    return projection.empty() ? n_coordinates() : projection.size() / n_coordinates();
  }
  Index n_features() const {
    const Index length = frames * n_directions();
    return kind == Kind::kCoordinates ? length : static_cast<Index>(centers.size()) / length;
  }
};

}  // namespace specfast::oom
