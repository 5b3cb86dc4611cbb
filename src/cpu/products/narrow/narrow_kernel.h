// What the int8 and bfloat16 products share. None of their arrays may be empty.
#pragma once

#include <optional>
#include <string>

#include "cpu/products/narrow/finish.h"
#include "cpu/products/narrow/operands.h"

namespace glueball::cpu {

// A product whose right operand is packed: once if it is constant, and otherwise on each run.
class NarrowKernel : public Kernel {
 public:
  void run(const KernelArguments& arguments) const final;
  size_t scratch_bytes() const final;
  bool can_overwrite(size_t input) const final { return finisher_.can_overwrite(input); }
  std::span<const Packing> packings() const final;
  void pack(const Packing& packing, const void* input, void* packed) const final;

  // Lines of the result for one image, which follow one another in the output.
  struct Band {
    int64_t line;
    int64_t lines;
    int64_t width;         // in pixels
    int64_t target;        // of the first, in elements of the output
    int64_t source_lines;  // the image is a ring of so many
    const std::byte* source_end;
  };
  // For a kernel of one image, whose weight is packed. The calling thread needs this much scratch.
  void run_band(const KernelArguments& arguments, const Band& band) const;
  int64_t band_scratch_bytes() const { return thread_bytes_; }

 protected:
  struct Needs {
    // The packed operand is made of parts, such as panels.
    int64_t parts = 0;
    int64_t part_bytes = 0;
    std::optional<std::string> kept_format;  // if it is constant
    int64_t pieces = 0;                      // of the work
    int64_t tasks = 0;
    int64_t thread_bytes = 0;
  };
  struct Operands {
    const std::byte* left;
    const std::byte* left_end;
    const std::byte* packed;
    const Finish& finish;
  };
  // One thread's scratch.
  struct Workspace {
    std::byte* bytes;
    int64_t& contents;  // a number that says what they hold, and starts as -1
  };

  NarrowKernel(const spec::Epilogue& epilogue, const KernelRequest& request, int64_t channels);
  void declare(const Needs& needs);
  virtual void pack_part(const std::byte* right, int64_t part, std::byte* packed) const = 0;
  virtual void compute(const Operands& operands, int64_t piece, Workspace workspace) const = 0;
  // Only for those that `stages.h` makes.
  virtual void compute_band(const Operands& /*operands*/, const Band& /*band*/,
                            std::byte* /*workspace*/) const {}

 private:
  int64_t threads() const;

  Finisher finisher_;
  int64_t left_reach_;
  int64_t parts_ = 0;
  int64_t part_bytes_ = 0;
  int64_t pieces_ = 0;
  int64_t tasks_ = 0;
  int64_t thread_bytes_ = 0;
  Packing packing_;
  bool is_kept_ = false;
};

// Cuts a batch of products into pieces. How depends on the extents and the number of threads.
class Division {
 public:
  struct Extents {
    int64_t items;
    int64_t rows;
    int64_t columns;
    int64_t depth;
  };
  struct Piece {
    int64_t item;
    int64_t row;
    int64_t rows;
    int64_t column;  // a multiple of `kWidestDots`
    int64_t end_column;
    int64_t block;  // equal for pieces with the same rows of one item
  };

  // No piece has more rows than `most_rows`, which is a multiple of `kDotRows`.
  // Threads share rows in blocks of about `least_rows` or more.
  Division(Extents extents, int64_t most_rows, int64_t least_rows = 3 * kDotRows);

  int64_t pieces() const { return extents_.items * row_blocks_ * column_groups_; }
  int64_t tasks() const { return tasks_; }
  int64_t most_rows() const;
  Piece piece(int64_t number) const;

 private:
  Extents extents_;
  int64_t row_blocks_;
  int64_t column_groups_ = 1;
  int64_t tasks_;
};

// A batch of products that brings a block of left rows into words, and takes it through the panels.
class DotProduct : public NarrowKernel {
 protected:
  // Of the output, in elements.
  struct Strides {
    int64_t item;
    int64_t row;
    int64_t channels_per_item;
  };

  // The most rows of a piece, if they are not written out.
  static constexpr int64_t kMostSharedRows = 80 * kDotRows;

  DotProduct(const spec::Epilogue& epilogue, const KernelRequest& request,
             const DotKernels& kernels, Division::Extents extents, Strides strides,
             bool writes_rows);
  // A right operand that is kept has `format`, beyond that of its panels.
  void declare_product(const std::optional<std::string>& format, int64_t thread_bytes);
  int64_t most_rows() const { return std::min(division_.most_rows(), extents_.rows); }
  // Of the first item. `target` is the first result's place in the output.
  void compute_rows(const Operands& operands, int64_t row, int64_t rows, int64_t target,
                    std::byte* workspace) const;

  virtual void pack_panel(const std::byte* right, int64_t item, int64_t column, int64_t columns,
                          std::byte* panel) const = 0;
  // The piece's rows of words, which may be made in the workspace unless it `has_them`.
  virtual DotRows find_rows(const Operands& operands, const Division::Piece& piece,
                            std::byte* workspace, bool has_them) const = 0;

  const DotKernels& kernels_;
  const Division::Extents extents_;
  const WordMaker words_;
  const PanelPacker packer_;
  const int64_t row_bytes_;  // of rows that are written out

 private:
  void pack_part(const std::byte* right, int64_t part, std::byte* packed) const final;
  void compute(const Operands& operands, int64_t number, Workspace workspace) const final;
  // `origin` is the place in the output of the piece's first row.
  void multiply_piece(const Operands& operands, const Division::Piece& piece, const DotRows& rows,
                      int64_t origin) const;
  void multiply_slab(const Operands& operands, const Division::Piece& slab, const DotRows& rows,
                     int64_t origin) const;

  Strides strides_;
  Division division_;
  int64_t panels_;  // of an item
};

}  // namespace glueball::cpu
