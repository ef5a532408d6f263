//! The timeline of one unit's waves, at the resolution of a page.

use serde::{Deserialize, Serialize};
use wavetank_timing::{ByCause, Span};

const COLUMNS: usize = 400;

/// Neighbouring columns in which a wave mostly does the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Run(
    /// The first column.
    usize,
    /// How many there are.
    usize,
    /// The cause's name.
    String,
    /// The instruction at which the wave spends longest in the first.
    u32,
);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Picture {
    cycles: u64,
    columns: usize,
    /// For each place of a wave.
    waves: Vec<Vec<Run>>,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    time: ByCause,
    longest: f64,
    site: u32,
}

fn runs(cells: &[Cell]) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut column = 0;
    for alike in cells.chunk_by(|one, other| one.time.worst() == other.time.worst()) {
        runs.extend(
            alike[0].time.worst().map(|cause| Run(column, alike.len(), cause.name().to_owned(), alike[0].site)),
        );
        column += alike.len();
    }
    runs
}

impl Picture {
    pub fn of(spans: &[Span]) -> Self {
        let cycles = spans.iter().map(|span| span.end).fold(1.0, f64::max);
        let width = cycles / COLUMNS as f64;
        let slots = spans.iter().map(|span| span.slot + 1).max().unwrap_or(0);
        let mut cells = vec![Cell::default(); slots * COLUMNS];
        for span in spans {
            for column in (span.start / width) as usize..COLUMNS.min((span.end / width).ceil() as usize) {
                let overlap = span.end.min((column + 1) as f64 * width) - span.start.max(column as f64 * width);
                let cell = &mut cells[span.slot * COLUMNS + column];
                cell.time[span.cause] += overlap;
                if overlap > cell.longest {
                    cell.longest = overlap;
                    cell.site = span.site;
                }
            }
        }
        Self { cycles: cycles as u64, columns: COLUMNS, waves: cells.chunks(COLUMNS).map(runs).collect() }
    }
}
