//! What the terminal gets of a profile.

use std::cmp::Reverse;

use wavetank_system::{printable, short_name, with_short_names};

use crate::{
    Details, Report,
    report::{Accuracy, Launch},
};

const KERNELS_SHOWN: usize = 10;

fn duration(nanoseconds: u64) -> String {
    match nanoseconds as f64 {
        time if time < 1e6 => format!("{:.1} µs", time / 1e3),
        time => format!("{:.2} ms", time / 1e6),
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn row(label: &str, text: &str) -> String {
    format!("  {label:<12} {}", printable(text))
}

impl Details {
    fn model_rows(&self) -> Vec<String> {
        let Some(estimate) = &self.estimate else { return Vec::new() };
        let mut rows = vec![row("bound by", &format!("{}; {}", estimate.bound, estimate.advice))];
        let mut explained = vec![&estimate.advice];
        for loss in &estimate.losses {
            let advice = if explained.contains(&&loss.advice) { String::new() } else { format!("; {}", loss.advice) };
            explained.push(&loss.advice);
            let label = format!("{:.0}% lost", 100.0 * loss.share);
            rows.push(row(&label, &format!("{}: {}{advice}", with_short_names(&loss.place), loss.cause)));
        }
        rows
    }

    fn count_rows(&self) -> Vec<String> {
        let counts = &self.counts;
        let occupancy = &self.occupancy;
        let mut facts = vec![format!(
            "{} of lanes active",
            percent(counts.active_lanes, counts.active_lanes + counts.inactive_lanes)
        )];
        if counts.cache_lines > 0 {
            facts.push(format!(
                "{} of each cache line used",
                percent(counts.bytes_used, counts.cache_lines * self.cache_line_bytes)
            ));
        }
        if counts.lds_passes > 0 {
            facts.push(format!("{} of {} LDS passes in conflict", counts.lds_bank_conflicts, counts.lds_passes));
        }
        if counts.scratch_bytes > 0 {
            facts.push(format!("{} bytes of spills and stack", counts.scratch_bytes));
        }
        let filling = format!(
            "{} of {} waves, limited by {}; {} of {} units idle in the last round",
            occupancy.waves,
            occupancy.most_waves,
            occupancy.limited_by,
            self.idle_units_in_last_round,
            self.compute_units
        );
        let counted = format!("{}, in {} of {} workgroups", facts.join(", "), self.counted_workgroups, self.workgroups);
        vec![row("occupancy", &filling), row("counted", &counted)]
    }
}

impl Report {
    /// What the estimates are worth, for each GPU.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let caveat = |model: &Accuracy| match model.median_error.zip(model.error_at_90th_percentile) {
            Some((median, high)) => format!(
                "times are estimates: on GEMMs that others timed on a {}, the model's median error is {:.0}%, and one in ten is off by over {:.0}%; other kernels are unmeasured",
                model.gpu,
                100.0 * median,
                100.0 * high
            ),
            None => {
                format!("the timing model has no calibration for {}, so there are counts and no estimates", model.gpu)
            }
        };
        self.models.iter().map(caveat).collect()
    }

    fn kernel_rows(&self, launches: &[&Launch]) -> Vec<String> {
        let name = short_name(&launches[0].kernel);
        let plural = if launches.len() == 1 { "" } else { "es" };
        let mut title = format!("kernel `{}`, {} launch{plural}", printable(&name), launches.len());
        if launches.iter().any(|launch| launch.estimated_ns.is_some()) {
            title += &format!(": an estimated {}", duration(total(launches)));
        }
        let described = launches.iter().filter(|launch| launch.details.is_some());
        let Some(longest) = described.max_by_key(|launch| launch.estimated_ns) else { return vec![title] };
        if let Some(time) = longest.estimated_ns.filter(|_| launches.len() > 1) {
            title += &format!(" in all; below, one of {}", duration(time));
        }
        let details = longest.details.map(|index| &self.details[index]);
        let rows = details.into_iter().flat_map(|details| [details.model_rows(), details.count_rows()].concat());
        [title].into_iter().chain(rows).collect()
    }

    /// A few lines for each of the kernels that take longest.
    pub fn summary(&self) -> Vec<String> {
        let mut completed: Vec<_> = self.launches.iter().filter(|launch| !launch.faulted).collect();
        completed.sort_by_key(|launch| &launch.kernel);
        let mut kernels: Vec<_> = completed.chunk_by(|one, other| one.kernel == other.kernel).collect();
        kernels.sort_by_key(|launches| Reverse(total(launches)));
        let mut lines: Vec<_> =
            kernels.iter().take(KERNELS_SHOWN).flat_map(|launches| self.kernel_rows(launches)).collect();
        if kernels.len() > KERNELS_SHOWN {
            lines.push(format!("the page has {} more", kernels.len() - KERNELS_SHOWN));
        }
        lines.extend(self.caveats());
        lines
    }
}

fn total(launches: &[&Launch]) -> u64 {
    launches.iter().filter_map(|launch| launch.estimated_ns).sum()
}
