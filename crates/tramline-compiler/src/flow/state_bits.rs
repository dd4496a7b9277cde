//! Operations on the bit sets that hold dataflow states.

use std::ops::Range;

use fixedbitset::{Block, FixedBitSet};

/// Yields the set bits in `range`. `FixedBitSet::ones` would scan from bit 0, through the bits of every other variable.
pub fn iter_set_bits(bits: &FixedBitSet, range: Range<usize>) -> impl Iterator<Item = usize> {
    const BLOCK_BITS: usize = Block::BITS as usize;
    let Range { start, end } = range;
    (start / BLOCK_BITS..end.div_ceil(BLOCK_BITS))
        .filter(|&block| bits.as_slice()[block] != 0)
        .flat_map(move |block| start.max(block * BLOCK_BITS)..end.min((block + 1) * BLOCK_BITS))
        .filter(|&bit| bits.contains(bit))
}

/// Adds the `bits` of an incoming edge to a node's `entry_state`, and returns whether that changed.
pub fn merge_entry_state(entry_state: &mut Option<FixedBitSet>, bits: FixedBitSet) -> bool {
    match entry_state {
        Some(state) if bits.is_subset(state) => return false,
        Some(state) => state.union_with(&bits),
        None => *entry_state = Some(bits),
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_bits_are_limited_to_range_across_blocks() {
        let bits = FixedBitSet::from_iter([0, 1, 63, 64, 200, 255]);
        for start in 0..=bits.len() {
            for end in start..=bits.len() {
                let expected = bits.ones().filter(|bit| (start..end).contains(bit));
                assert!(iter_set_bits(&bits, start..end).eq(expected), "{start}..{end}");
            }
        }
    }
}
