//! The sum of many regression trees.

use fearless_simd::{Level, dispatch, f32x16, f64x8, prelude::*};

use crate::{Result, Workers, require};

/// Rows that go through a tree together, as two vectors.
const BLOCK: usize = 32;
/// Up to this size, working out every node for a block is faster than following each row.
const SMALL_TREE: usize = 255;
const MOST_BLOCKS_PER_ITEM: usize = 64;
/// Keeps an item of a huge model short enough to be interrupted.
const TREE_BLOCKS_PER_ITEM: usize = 100_000;

type Block = [f32; BLOCK];

/// A row goes to the first child if its feature is below `value`. A leaf is its own two children,
/// and `value` is its prediction.
#[derive(Clone, Copy)]
struct Node {
    feature: u32,
    value: f32,
    children: [u32; 2],
}

/// Trees whose every path is known to end at a leaf.
pub struct Forest {
    nodes: Vec<Node>,
    starts: Vec<usize>,
    features: usize,
}

impl Forest {
    /// `nodes` are `[feature, left, right]`, with a feature of −1 at a leaf and children counted
    /// from their tree's start. `starts` has each tree's first node, and then the number of nodes.
    pub fn new(
        nodes: &[[i32; 3]],
        values: &[f32],
        starts: &[i64],
        features: usize,
    ) -> Result<Self> {
        let ordered = starts.first() == Some(&0) && starts.is_sorted_by(|a, b| a < b);
        let complete = starts.last() == Some(&(nodes.len() as i64)) && values.len() == nodes.len();
        require(
            ordered && complete && features > 0,
            "the trees' sizes disagree",
        )?;
        let starts: Vec<usize> = starts.iter().map(|&start| start as usize).collect();
        let (mut linked, mut sound) = (Vec::with_capacity(nodes.len()), true);
        for ends in starts.windows(2) {
            let size = (ends[1] - ends[0]).min(i32::MAX as usize) as i32;
            let tree = nodes[ends[0]..ends[1]].iter().zip(&values[ends[0]..]);
            linked.extend(
                tree.zip(0..size)
                    .map(|((&[feature, left, right], &value), index)| {
                        let (leaf, later) =
                            (feature == -1, |child| (index < child) & (child < size));
                        sound &=
                            leaf | ((feature as usize) < features) & later(left) & later(right);
                        Node {
                            feature: feature.max(0) as u32,
                            value,
                            children: [left, right]
                                .map(|child| if leaf { index } else { child } as u32),
                        }
                    }),
            );
        }
        require(
            sound && linked.len() == nodes.len(),
            "a node points outside its tree",
        )?;
        Ok(Self {
            nodes: linked,
            starts,
            features,
        })
    }

    /// The sum of the trees for each row of `columns`, which is `(feature, row)` in C order.
    pub fn predict(&self, workers: &Workers, columns: &[f32]) -> Result<Vec<f64>> {
        let count = columns.len() / self.features;
        let blocks = (TREE_BLOCKS_PER_ITEM / self.starts.len()).clamp(1, MOST_BLOCKS_PER_ITEM);
        let mut sums = vec![[0.0; BLOCK]; count.div_ceil(BLOCK)];
        workers.each(sums.chunks_mut(blocks).enumerate(), |(item, sums)| {
            let mut rows = vec![[0.0; BLOCK]; sums.len() * self.features];
            for (feature, column) in columns.chunks_exact(count).enumerate() {
                let pieces = column[item * blocks * BLOCK..].chunks(BLOCK);
                for (block, piece) in rows.chunks_exact_mut(self.features).zip(pieces) {
                    block[feature][..piece.len()].copy_from_slice(piece);
                }
            }
            dispatch!(Level::new(), simd => self.add_trees(simd, &rows, sums));
        })?;
        let mut sums = sums.into_flattened();
        sums.truncate(count);
        Ok(sums)
    }

    #[inline(always)]
    fn add_trees<S: Simd>(&self, simd: S, rows: &[Block], sums: &mut [[f64; BLOCK]]) {
        let mut below = [[f32x16::splat(simd, 0.0); 2]; SMALL_TREE + 1];
        for ends in self.starts.windows(2) {
            let tree = &self.nodes[ends[0]..ends[1]];
            for (block, sums) in rows.chunks_exact(self.features).zip(&mut *sums) {
                let leaves = if tree.len() <= SMALL_TREE {
                    from_the_leaves(simd, tree, block, &mut below)
                } else {
                    halves(simd, &from_the_root(tree, block))
                };
                for (leaves, sums) in leaves.into_iter().zip(sums.as_chunks_mut::<16>().0) {
                    let (low, high) = leaves.widen();
                    for (leaves, sums) in [low, high].into_iter().zip(sums.as_chunks_mut().0) {
                        (f64x8::load_array_ref(simd, sums) + leaves).store_array(sums);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn halves<S: Simd>(simd: S, block: &Block) -> [f32x16<S>; 2] {
    [
        f32x16::from_slice(simd, &block[..16]),
        f32x16::from_slice(simd, &block[16..]),
    ]
}

/// Works out, from the last node to the first, what each row would get from there on.
#[inline(always)]
fn from_the_leaves<S: Simd>(
    simd: S,
    tree: &[Node],
    block: &[Block],
    below: &mut [[f32x16<S>; 2]; SMALL_TREE + 1],
) -> [f32x16<S>; 2] {
    for (index, node) in tree.iter().enumerate().rev() {
        let value = f32x16::splat(simd, node.value);
        below[index & SMALL_TREE] = if node.children[0] as usize == index {
            [value; 2]
        } else {
            let [low, high] = halves(simd, &block[node.feature as usize]);
            let left = &below[node.children[0] as usize & SMALL_TREE];
            let right = &below[node.children[1] as usize & SMALL_TREE];
            [
                low.simd_lt(value).select(left[0], right[0]),
                high.simd_lt(value).select(left[1], right[1]),
            ]
        };
    }
    below[0]
}

/// Moves all the rows down a level at a time, so that their waits for memory overlap.
#[inline(always)]
fn from_the_root(tree: &[Node], block: &[Block]) -> Block {
    let mut places = [0; BLOCK];
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for (row, place) in places.iter_mut().enumerate() {
            let node = &tree[*place as usize];
            let goes_left = block[node.feature as usize][row] < node.value;
            let next = node.children[usize::from(!goes_left)];
            moved |= next != *place;
            *place = next;
        }
    }
    places.map(|place| tree[place as usize].value)
}
