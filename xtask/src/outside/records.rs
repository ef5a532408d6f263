//! Cuts a sample out of the files from which rocBLAS and hipBLASLt read their cases. Whole, they take minutes to load.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};

use super::program::Setup;

/// Where a record has its category, as a C string.
const CATEGORY_OFFSET: usize = 128;

/// A header, then records of one size. The header is a dummy record between two marks of one length.
pub struct Records {
    pub file: &'static str,
    /// The second mark.
    pub end_of_header: &'static [u8],
    /// Those that are sampled.
    pub categories: &'static [&'static str],
}

impl Records {
    /// Writes a file with the header and `count` of the records, and returns its path.
    pub fn sample(&self, setup: &Setup, seed: u64, count: usize) -> Result<PathBuf> {
        let path = setup.install.path(self.file);
        let whole = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let sample = self.cut(&whole, seed, count).with_context(|| path.display().to_string())?;
        let sample_path =
            setup.install.work.join(path.file_name().context("it has no name")?).with_extension(setup.gpu);
        fs::write(&sample_path, sample)?;
        Ok(sample_path)
    }

    fn cut(&self, whole: &[u8], seed: u64, count: usize) -> Result<Vec<u8>> {
        let mark = self.end_of_header;
        let mark_start = whole.windows(mark.len()).position(|bytes| bytes == mark).context("its header has no end")?;
        let record_size = mark_start.saturating_sub(mark.len());
        let (header, body) = whole.split_at(mark_start + mark.len());
        ensure!(record_size > CATEGORY_OFFSET && body.len() % record_size == 0, "its records have no single size");

        let is_wanted = |record: &&[u8]| {
            let category = record[CATEGORY_OFFSET..].split(|&byte| byte == 0).next().unwrap_or_default();
            self.categories.iter().any(|wanted| wanted.as_bytes() == category)
        };
        let mut records: Vec<&[u8]> = body.chunks(record_size).filter(is_wanted).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut records);
        records.truncate(count);
        records.insert(0, header);
        Ok(records.concat())
    }
}
