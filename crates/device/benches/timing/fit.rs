//! Fitting positive parameters to measured times, and the errors that are left.

/// The factors by which a parameter is moved, from coarse to fine.
const STEPS: [f64; 4] = [1.5, 1.25, 1.1, 1.04];
const MOST_SWEEPS: usize = 4;

/// A prediction, and what was measured.
pub type Pair = (f64, f64);

/// The mean distance of the logarithms, which a few wild rows cannot dominate.
pub fn loss(pairs: &[Pair]) -> f64 {
    pairs.iter().map(|(predicted, measured)| (predicted / measured).ln().abs()).sum::<f64>() / pairs.len() as f64
}

/// The median and the 90th percentile of the relative error.
pub fn errors(pairs: &[Pair]) -> [f64; 2] {
    let mut errors: Vec<_> = pairs.iter().map(|(predicted, measured)| (predicted / measured - 1.0).abs()).collect();
    errors.sort_by(f64::total_cmp);
    [0.5, 0.9].map(|quantile| errors[((errors.len() - 1) as f64 * quantile).round() as usize])
}

/// Moves one value at a time, for as long as that lowers `loss`.
pub fn descend(mut values: Vec<f64>, loss: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let mut least = loss(&values);
    for step in STEPS {
        for _ in 0..MOST_SWEEPS {
            let before = least;
            for index in 0..values.len() {
                for factor in [step, 1.0 / step] {
                    let mut moved = values.clone();
                    moved[index] *= factor;
                    let found = loss(&moved);
                    // A gain too small to matter would only let a value drift.
                    if found < least * 0.998 {
                        least = found;
                        values = moved;
                        break;
                    }
                }
            }
            if least == before {
                break;
            }
        }
    }
    values
}
