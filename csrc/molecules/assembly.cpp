#include "molecules/assembly.hpp"

#include <cmath>
#include <numeric>
#include <vector>

#include "molecules/lattice.hpp"

namespace specfast::molecules {
namespace {

// Squared distances between heavy atoms, in nm^2.
// Includes the contacts of coarse-grained beads, and is far below the separation of periodic
// images.
constexpr float kContact = 0.6f * 0.6f;
// After a rotational fit the box no longer matches the coordinates, and an image can penetrate the
// other molecule. Nonbonded heavy atoms are never within kOverlap, so such an image is rejected if
// the stored position is within kAdjacent, the width of a few layers of solvent.
constexpr float kOverlap = 0.18f * 0.18f, kAdjacent = 1.5f * 1.5f;
// Clusters placed after this many are not targets for the rest, which keeps the time linear.
constexpr Index kMaxTargetClusters = 64;
constexpr Index kBlockAtoms = 16;

struct Bounds {
  Point low{kInfinity, kInfinity, kInfinity}, high{-kInfinity, -kInfinity, -kInfinity};

  void include(Point p) {
    low = {std::min(low.x, p.x), std::min(low.y, p.y), std::min(low.z, p.z)};
    high = {std::max(high.x, p.x), std::max(high.y, p.y), std::max(high.z, p.z)};
  }

  // A lower bound on the squared distance to a point of `other` that is moved by `shift`.
  float compute_gap(const Bounds& other, Point shift) const {
    const Point above = other.low + shift - high, below = low - (other.high + shift);
    return norm_squared({std::max({above.x, below.x, 0.0f}), std::max({above.y, below.y, 0.0f}),
                         std::max({above.z, below.z, 0.0f})});
  }
};

// Consecutive heavy atoms; the last block of a molecule repeats its last atom.
struct Block {
  Bounds bounds;
  float x[kBlockAtoms], y[kBlockAtoms], z[kBlockAtoms];
};

struct Shape {
  Bounds bounds;
  std::vector<Block> blocks;
};

float compute_block_gap(const Block& a, const Block& b, Point shift) {
  float gaps[kBlockAtoms];
  std::fill_n(gaps, kBlockAtoms, kInfinity);
  for (Index j = 0; j < kBlockAtoms; ++j) {
    const Point p = Point{b.x[j], b.y[j], b.z[j]} + shift;
#pragma GCC unroll 1
    for (Index i = 0; i < kBlockAtoms; ++i) {
      const float gap = norm_squared(Point{a.x[i], a.y[i], a.z[i]} - p);
      gaps[i] = gap < gaps[i] ? gap : gaps[i];
    }
  }
  return *std::min_element(gaps, gaps + kBlockAtoms);
}

// The minimum of `limit` and the squared distance between `a` and `b` moved by `shift`. Returns
// the first value below `stop`, if there is one.
float compute_gap(const Shape& a, const Shape& b, Point shift, float limit, float stop = 0) {
  if (!(a.bounds.compute_gap(b.bounds, shift) < limit)) return limit;
  for (const Block& first : a.blocks) {
    if (!(first.bounds.compute_gap(b.bounds, shift) < limit)) continue;
    for (const Block& second : b.blocks) {
      if (!(first.bounds.compute_gap(second.bounds, shift) < limit)) continue;
      limit = std::min(limit, compute_block_gap(first, second, shift));
      if (limit < stop) return limit;
    }
  }
  return limit;
}

bool is_within(const Shape& a, const Shape& b, float limit) {
  return compute_gap(a, b, {}, limit, limit) < limit;
}

// Molecules that move together, and their best image so far.
struct Cluster {
  std::vector<Index> members;
  float gap = kInfinity;
  Point shift{};
};

class Assembler {
 public:
  Assembler(Span<const std::int32_t> atoms, Span<const MoleculeRange> molecules, Index chain_count)
      : atoms_(atoms), molecules_(molecules), shapes_(molecules.size), chains_(chain_count) {
    std::iota(chains_.begin(), chains_.end(), 0);
  }

  void assemble(float* xyz, const Lattice& lattice) {
    xyz_ = xyz;
    lattice_ = lattice;
    for (Index molecule = 0; molecule < molecules_.size; ++molecule) {
      if (!update_shape(molecule)) return;
    }
    place_chains();
    Cluster ligand;
    for (Index molecule = chains_.size(); molecule < molecules_.size; ++molecule) {
      ligand = {{molecule}};
      if (is_near(ligand, chains_, kContact)) continue;
      search_images(ligand, chains_);
      move_to_best_image(ligand, chains_);
    }
  }

 private:
  // Returns false if a coordinate is not finite.
  bool update_shape(Index molecule) {
    const MoleculeRange& range = molecules_[molecule];
    Shape& shape = shapes_[molecule];
    shape.bounds = {};
    shape.blocks.resize(ceil_div(range.heavy_end - range.begin, kBlockAtoms));
    Index index = range.begin;
    Point sum;
    for (Block& block : shape.blocks) {
      Bounds bounds;
      for (Index i = 0; i < kBlockAtoms; ++i, ++index) {
        const Point p = load_point(xyz_, atoms_[std::min<Index>(index, range.heavy_end - 1)]);
        block.x[i] = p.x, block.y[i] = p.y, block.z[i] = p.z;
        bounds.include(p);
        sum = sum + p;
      }
      block.bounds = bounds;
      shape.bounds.include(bounds.low);
      shape.bounds.include(bounds.high);
    }
    return std::isfinite(sum.x + sum.y + sum.z);
  }

  // Connected components of the contacts between chains as stored, by sweep and prune.
  std::vector<Cluster> find_clusters() const {
    std::vector<Index> parents = chains_, order = chains_;
    const auto find_root = [&](Index i) {
      while (parents[i] != i) i = parents[i] = parents[parents[i]];
      return i;
    };
    const auto get_start = [&](Index i) { return shapes_[i].bounds.low.x; };
    std::sort(order.begin(), order.end(),
              [&](Index i, Index j) { return get_start(i) < get_start(j); });
    for (auto i = order.begin(); i != order.end(); ++i) {
      const float end = shapes_[*i].bounds.high.x + std::sqrt(kContact);
      for (auto j = i + 1; j != order.end() && get_start(*j) < end; ++j) {
        const Index a = find_root(*i), b = find_root(*j);
        if (a != b && is_within(shapes_[*i], shapes_[*j], kContact)) {
          parents[std::max(a, b)] = std::min(a, b);
        }
      }
    }
    std::vector<Cluster> clusters(chains_.size());
    for (const Index chain : chains_) clusters[find_root(chain)].members.push_back(chain);
    const auto is_empty = [](const Cluster& cluster) { return cluster.members.empty(); };
    clusters.erase(std::remove_if(clusters.begin(), clusters.end(), is_empty), clusters.end());
    return clusters;
  }

  // Prim's algorithm on the closest approach between clusters.
  void place_chains() {
    std::vector<Cluster> clusters = find_clusters();
    std::vector<Index> targets;
    const auto is_closer = [](const Cluster& a, const Cluster& b) { return a.gap < b.gap; };
    for (auto next = clusters.begin(); next != clusters.end(); ++next) {
      const bool is_target = next - clusters.begin() < kMaxTargetClusters;
      if (is_target) std::iter_swap(next, std::min_element(next, clusters.end(), is_closer));
      move_to_best_image(*next, targets);
      if (!is_target) continue;
      targets.insert(targets.end(), next->members.begin(), next->members.end());
      for (auto other = next + 1; other != clusters.end(); ++other) {
        search_images(*other, next->members);
      }
    }
  }

  bool is_near(const Cluster& cluster, const std::vector<Index>& targets, float limit) const {
    for (const Index target : targets) {
      for (const Index member : cluster.members) {
        if (is_within(shapes_[target], shapes_[member], limit)) return true;
      }
    }
    return false;
  }

  void search_images(Cluster& cluster, const std::vector<Index>& targets) const {
    for (const Index target : targets) {
      for (const Index member : cluster.members) {
        const Shape &a = shapes_[target], &b = shapes_[member];
        const auto try_image = [&](Point shift) {
          const float gap = compute_gap(a, b, shift, cluster.gap);
          if (gap < cluster.gap) cluster.gap = gap, cluster.shift = shift;
        };
        const Point centered = lattice_.find_shift(
            0.5f * (b.bounds.low + b.bounds.high - a.bounds.low - a.bounds.high));
        try_image(centered);
        for (const Point neighbor : lattice_.neighbors) {
          try_image(centered + neighbor);
          try_image(centered - neighbor);
        }
      }
    }
  }

  void move_to_best_image(const Cluster& cluster, const std::vector<Index>& targets) {
    // A shorter shift is the stored image, up to rounding.
    if (norm_squared(cluster.shift) < lattice_.minimal_norm_squared) return;
    if (cluster.gap < kOverlap && is_near(cluster, targets, kAdjacent)) return;
    for (const Index member : cluster.members) {
      for (Index i = molecules_[member].begin; i < molecules_[member].end; ++i) {
        translate_atom(xyz_, atoms_[i], cluster.shift);
      }
      update_shape(member);
    }
  }

  Span<const std::int32_t> atoms_;
  Span<const MoleculeRange> molecules_;
  std::vector<Shape> shapes_;
  std::vector<Index> chains_;
  float* xyz_ = nullptr;
  Lattice lattice_;
};

}  // namespace

void assemble_complexes(MatrixView<float> xyz, MatrixView<const float> boxes,
                        Span<const std::int32_t> atoms, Span<const MoleculeRange> molecules,
                        Index chain_count) {
  Assembler assembler(atoms, molecules, chain_count);
  for (Index frame = 0; frame < xyz.rows; ++frame) {
    const Lattice lattice = get_lattice(boxes, frame);
    if (lattice.is_periodic()) assembler.assemble(xyz.row(frame), lattice);
  }
}

}  // namespace specfast::molecules
