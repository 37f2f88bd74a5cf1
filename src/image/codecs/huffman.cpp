// The entropy decoder of ITU-T T.81, annex F.2. Most of a photo's first reading is spent here.
// libjpeg-turbo's branches on each symbol's length and on the bits that are left, and often mispredicts. This
// one branches where a block ends.

#include "image/codecs/huffman.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <span>

namespace sculler::image {
namespace {

constexpr int kLongestCode = 16;

/// Codes of up to so many bits take one lookup.
constexpr int kLookupBits = 11;

/// Steps along the zig-zag that leave the block, so far that no run of zeros could.
constexpr int kNoSuchCode = 64;
constexpr int kEndOfBlock = 128;

/// A block has at most 64 symbols of 31 bits, and the reader loads ahead.
constexpr size_t kMostBytesPastTheEnd = 64 * 4 + 16;

struct Symbol {
  uint8_t length = 0;  ///< Of its code and the value that follows. 0 if there is no such code.
  uint8_t step = kNoSuchCode;
  uint16_t value_mask = 0;
};

class Code {
 public:
  /// False if libjpeg would refuse the table.
  bool set(const JHUFF_TBL* table, bool is_dc) {
    if (table == nullptr) return false;
    const uint8_t* meaning = table->huffval;
    uint32_t code = 0;
    for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
      if (code + table->bits[length] >= 1U << length) return false;
      for (int i = 0; i < table->bits[length]; ++i, ++code, ++meaning) {
        const int zeros = *meaning >> 4;
        const int size = *meaning & 15;
        if (is_dc && zeros > 0) return false;
        const Symbol symbol{static_cast<uint8_t>(length + size),
                            static_cast<uint8_t>(size == 0 && zeros < 15 ? kEndOfBlock : zeros + 1),
                            static_cast<uint16_t>((1 << size) - 1)};
        if (const int spare = kLookupBits - length; spare >= 0) {
          std::fill_n(&short_[code << spare], 1 << spare, symbol);
        } else {
          long_.emplace_back((code + 1) << (kLongestCode - length), symbol);
        }
      }
    }
    return true;
  }

  /// The symbol that the highest bits begin.
  [[gnu::always_inline]] const Symbol& find(uint64_t bits) const {
    const Symbol& symbol = short_[bits >> (64 - kLookupBits)];
    if (symbol.length > 0) [[likely]]
      return symbol;
    for (const auto& [end, longer] : long_) {
      if (bits >> (64 - kLongestCode) < end) return longer;
    }
    return symbol;
  }

 private:
  std::array<Symbol, 1 << kLookupBits> short_{};
  std::vector<std::pair<uint32_t, Symbol>> long_;  ///< In order, each with the first 16 bits that follow it.
};

class BitReader {
 public:
  explicit BitReader(const uint8_t* first) : next_(first) { refill(); }

  bool has_passed(const uint8_t* end) const { return 8 * (next_ - end) > count_; }

  /// The next symbol and its value.
  [[gnu::always_inline]] std::pair<const Symbol&, int> read(const Code& code) {
    // A whole code is always left, so the lookup need not wait for the refill.
    const Symbol& symbol = code.find(bits_);
    refill();
    const int digits = std::rotl(bits_, symbol.length) & symbol.value_mask;
    bits_ <<= symbol.length;
    count_ -= symbol.length;
    const int if_negative = (2 * digits - symbol.value_mask) >> 31;
    return {symbol, digits - (symbol.value_mask & if_negative)};
  }

 private:
  // To between 56 and 63 bits. Those after them are right too, and are loaded again.
  [[gnu::always_inline]] void refill() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= __builtin_bswap64(word) >> count_;
    next_ += (count_ ^ 63) >> 3;
    count_ |= 56;
  }

  const uint8_t* next_;
  uint64_t bits_ = 0;  ///< The next is the highest.
  int count_ = 0;
};

struct Component {
  Code dc_code{};
  Code ac_code{};
  int across = 1;  ///< Its blocks in each unit of the scan.
  int down = 1;
  Block* first = nullptr;
  int16_t last_dc = 0;

  /// `block` holds zeros.
  bool read(BitReader& reader, Block& block) {
    BitReader bits = reader;  // A copy stays in registers.
    const auto [size, difference] = bits.read(dc_code);
    block[0] = last_dc += difference;
    int position = 0;
    while (position < 63) {
      const auto [symbol, value] = bits.read(ac_code);
      position += symbol.step;
      if (position > 63) break;
      block[kZigzag[position]] = value;
    }
    reader = bits;
    return size.length > 0 && (position == 63 || position >= kEndOfBlock);
  }
};

/// Takes `file` past the next marker, and returns that. `bytes` gets what came before, without the 0 that is
/// stuffed after each 0xFF.
int read_until_marker(std::span<const uint8_t>& file, std::vector<uint8_t>& bytes) {
  bytes.clear();
  while (file.size() > 1) {
    const auto* mark = static_cast<const uint8_t*>(std::memchr(file.data(), 0xFF, file.size() - 1));
    if (mark == nullptr) break;
    bytes.insert(bytes.end(), file.data(), mark[1] == 0 ? mark + 1 : mark);
    file = file.subspan(mark + 2 - file.data());
    if (mark[1] != 0) return mark[1];
  }
  return 0;
}

bool read_units(const jpeg_decompress_struct& jpeg, std::span<Component> components, int across, int down) {
  std::span<const uint8_t> file(jpeg.src->next_input_byte, jpeg.src->bytes_in_buffer);
  std::vector<uint8_t> bytes;
  bytes.reserve(file.size() + kMostBytesPastTheEnd);
  const int units = across * down;
  const int between_restarts = jpeg.restart_interval > 0 ? jpeg.restart_interval : units;
  for (int unit = 0, restarts = 0; unit < units; ++restarts) {
    const int last = std::min(units, unit + between_restarts);
    if (read_until_marker(file, bytes) != (last == units ? JPEG_EOI : JPEG_RST0 + restarts % 8)) return false;
    const size_t size = bytes.size();
    bytes.resize(size + kMostBytesPastTheEnd);
    BitReader bits(bytes.data());
    for (Component& component : components) component.last_dc = 0;
    for (; unit < last; ++unit) {
      const ptrdiff_t row = unit / across;
      const ptrdiff_t column = unit % across;
      for (Component& own : components) {
        for (int y = 0; y < own.down; ++y) {
          Block* blocks = own.first + ((row * own.down + y) * across + column) * own.across;
          for (int x = 0; x < own.across; ++x) {
            if (!own.read(bits, blocks[x]) || bits.has_passed(&bytes[size])) return false;
          }
        }
      }
    }
  }
  return true;
}

}  // namespace

std::optional<Blocks> read_single_scan(const jpeg_decompress_struct& jpeg) {
  if (jpeg.progressive_mode || jpeg.arith_code || jpeg.data_precision != 8 || jpeg.Ss != 0 || jpeg.Se != 63 ||
      jpeg.comps_in_scan != jpeg.num_components)
    return std::nullopt;
  // A scan of one component goes block by block, whatever its sampling factors.
  const bool is_interleaved = jpeg.num_components > 1;
  const int across = ceil_div(jpeg.image_width, is_interleaved ? 8 * jpeg.max_h_samp_factor : 8);
  const int down = ceil_div(jpeg.image_height, is_interleaved ? 8 * jpeg.max_v_samp_factor : 8);
  std::vector<Component> components(jpeg.num_components);
  size_t in_a_unit = 0;
  for (int i = 0; i < jpeg.num_components; ++i) {
    const jpeg_component_info& info = jpeg.comp_info[i];
    Component& component = components[i];
    if (jpeg.cur_comp_info[i] != &info || info.quant_tbl_no >= NUM_QUANT_TBLS ||
        std::max(info.dc_tbl_no, info.ac_tbl_no) >= NUM_HUFF_TBLS ||
        !jpeg.quant_tbl_ptrs[info.quant_tbl_no] ||
        !component.dc_code.set(jpeg.dc_huff_tbl_ptrs[info.dc_tbl_no], /*is_dc=*/true) ||
        !component.ac_code.set(jpeg.ac_huff_tbl_ptrs[info.ac_tbl_no], /*is_dc=*/false))
      return std::nullopt;
    component.across = is_interleaved ? info.h_samp_factor : 1;
    component.down = is_interleaved ? info.v_samp_factor : 1;
    in_a_unit += component.across * component.down;
  }
  if (in_a_unit > D_MAX_BLOCKS_IN_MCU) return std::nullopt;

  // Pages are mapped only as they are written, so a short file that claims a huge size costs nothing.
  const std::shared_ptr<void> memory(std::calloc(in_a_unit * across * down, sizeof(Block)), std::free);
  if (!memory) throw std::bad_alloc();
  Blocks blocks{.owner = memory};
  auto* row = static_cast<Block*>(memory.get());
  for (int i = 0; i < jpeg.num_components; ++i) {
    BlockPlane& plane = blocks.planes.emplace_back();
    std::ranges::copy(jpeg.quant_tbl_ptrs[jpeg.comp_info[i].quant_tbl_no]->quantval,
                      plane.quantisers.begin());
    components[i].first = row;
    for (int y = 0; y < down * components[i].down; ++y, row += across * components[i].across)
      plane.rows.push_back(row);
  }
  if (!read_units(jpeg, components, across, down)) return std::nullopt;
  return blocks;
}

}  // namespace sculler::image
