//! True and false positives among the connected blobs of a thresholded map.

/// What makes a blob a detection.
pub struct Rules {
    /// The radius of the disc around each injection, and of the unit of blob area.
    pub fwhm: f64,
    /// Smaller blobs are ignored.
    pub min_pixels: usize,
    /// The share of the blob or of the disc, whichever is smaller, that they must have in common.
    pub overlap: f64,
    /// A blob larger than this many discs is false, once for each disc that it could hold.
    pub max_blob: f64,
}

fn disc(width: usize, height: usize, [x, y]: [f64; 2], radius: f64) -> Vec<usize> {
    let around = |center: f64, size: usize| {
        (center - radius) as usize..size.min((center + radius + 1.0) as usize)
    };
    around(y, height)
        .flat_map(|row| around(x, width).map(move |column| (row, column)))
        .filter(|&(row, column)| {
            (row as f64 - y).powi(2) + (column as f64 - x).powi(2) < radius * radius
        })
        .map(|(row, column)| row * width + column)
        .collect()
}

fn root(parents: &mut [u32], mut pixel: usize) -> usize {
    while parents[pixel] as usize != pixel {
        parents[pixel] = parents[parents[pixel] as usize];
        pixel = parents[pixel] as usize;
    }
    pixel
}

/// For each threshold: the true blobs, the false ones, and the injections that have a true blob.
///
/// Pixels above the threshold are connected through their sides.
pub fn count_blobs(
    map: &[f64],
    width: usize,
    thresholds: &[f64],
    injections: &[[f64; 2]],
    rules: &Rules,
) -> Vec<[i64; 3]> {
    let height = map.len() / width.max(1);
    let middle = [(width / 2) as f64, (height / 2) as f64];
    let unit = disc(width, height, middle, rules.fwhm).len() as f64;
    let discs: Vec<_> = injections
        .iter()
        .map(|&at| disc(width, height, at, rules.fwhm))
        .collect();
    // Rising thresholds only ever remove pixels, so each starts from the last one's list.
    let mut order: Vec<usize> = (0..thresholds.len()).collect();
    order.sort_by(|&a, &b| thresholds[a].total_cmp(&thresholds[b]));
    let mut above: Vec<u32> = (0..map.len() as u32).collect();
    let (mut parents, mut areas) = (vec![0_u32; map.len()], vec![0_u32; map.len()]);
    let mut counts = vec![[0; 3]; thresholds.len()];
    let mut touching = Vec::new();
    for index in order {
        let is_above = |pixel: usize| map[pixel] > thresholds[index];
        let mut kept = 0;
        for position in 0..above.len() {
            above[kept] = above[position];
            kept += usize::from(is_above(above[position] as usize));
        }
        above.truncate(kept);
        for &label in &above {
            let pixel = label as usize;
            (parents[pixel], areas[pixel]) = (label, 1);
            let left = (label % width as u32 > 0).then(|| pixel - 1);
            for neighbour in [left, pixel.checked_sub(width)].into_iter().flatten() {
                if is_above(neighbour) {
                    let (own, other) = (root(&mut parents, pixel), root(&mut parents, neighbour));
                    if own != other {
                        parents[own] = other as u32;
                        areas[other] += std::mem::take(&mut areas[own]);
                    }
                }
            }
        }
        let too_large = |area: u32| f64::from(area) > rules.max_blob * unit;
        let counted = |area: u32| area as usize >= rules.min_pixels.max(1);
        let [true_blobs, false_blobs, found] = &mut counts[index];
        for disc in &discs {
            touching.clear();
            touching.extend(
                disc.iter()
                    .filter(|&&pixel| is_above(pixel))
                    .map(|&pixel| root(&mut parents, pixel)),
            );
            touching.sort_unstable();
            let before = *true_blobs;
            for shared in touching.chunk_by(|a, b| a == b) {
                let area = areas[shared[0]];
                let share = shared.len() as f64 / disc.len().min(area as usize) as f64;
                if counted(area) && !too_large(area) && share > rules.overlap {
                    *true_blobs += 1;
                    areas[shared[0]] = 0;
                }
            }
            *found += i64::from(*true_blobs > before);
        }
        let rest = above
            .iter()
            .map(|&pixel| areas[pixel as usize])
            .filter(|&area| counted(area));
        let weight = |area| {
            if too_large(area) {
                f64::from(area) / unit
            } else {
                1.0
            }
        };
        *false_blobs = rest.map(weight).sum::<f64>().round_ties_even() as i64;
    }
    counts
}
