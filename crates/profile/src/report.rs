//! From each process's launches to the files of a profile.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use serde::{Deserialize, Serialize};
use wavetank_check::Scene;
use wavetank_isa::Target;
use wavetank_timing::Calibration;

use crate::{Details, Measured};

const VERSION: u32 = 1;
/// Once a process has described so many launches in detail, it does that only for the first of each kernel.
const MOST_DETAILS: usize = 200;
const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub kernel: String,
    pub estimated_ns: Option<u64>,
    bound: Option<String>,
    pub gpu: String,
    pid: u32,
    grid: [u64; 3],
    workgroup: [u32; 3],
    pub faulted: bool,
    /// Its index in the details. In an [`Entry`], that is among those of its process.
    pub details: Option<usize>,
}

/// What a process tells the run of one launch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    submitted: u64,
    launch: Launch,
    /// Only the first of the launches that behave alike has them.
    details: Option<Details>,
}

impl Entry {
    /// A launch of which nothing is known yet. `submitted` is on a clock that all processes share.
    pub fn new(kernel: String, target: Target, grid: [u64; 3], workgroup: [u32; 3], submitted: u64) -> Self {
        let gpu = target.to_string();
        let pid = std::process::id();
        let launch =
            Launch { kernel, estimated_ns: None, bound: None, gpu, pid, grid, workgroup, faulted: true, details: None };
        Self { submitted, launch, details: None }
    }
}

/// Remembers which launches a process has described.
#[derive(Default)]
pub struct Collector {
    /// By a hash of the behaviour.
    described: HashMap<u64, usize>,
    kernels: std::collections::HashSet<String>,
}

impl Collector {
    /// Adds what was measured to the entry of a launch that has run to its end.
    pub fn complete(&mut self, entry: &mut Entry, measured: &Measured, scene: &dyn Scene) {
        let launch = &mut entry.launch;
        launch.faulted = false;
        launch.estimated_ns = measured.estimate.as_ref().map(|estimate| estimate.nanoseconds.round() as u64);
        launch.bound = measured.estimate.as_ref().map(|estimate| estimate.bound.name().to_owned());
        let code = measured.recording.sites.first().map(|site| site.address);
        let behaviour = (&launch.kernel, code, launch.grid, launch.estimated_ns, &measured.counts, &measured.occupancy);
        let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(behaviour);
        let is_new_kernel = self.kernels.insert(launch.kernel.clone());
        if !self.described.contains_key(&key) && (is_new_kernel || self.described.len() < MOST_DETAILS) {
            self.described.insert(key, self.described.len());
            entry.details = Some(Details::of(measured, scene));
        }
        launch.details = self.described.get(&key).copied();
    }
}

/// How far the estimates for one GPU have been from hardware.
#[derive(Debug, Serialize)]
pub(crate) struct Accuracy {
    pub gpu: String,
    pub median_error: Option<f64>,
    pub error_at_90th_percentile: Option<f64>,
}

/// `profile.json`.
#[derive(Debug, Serialize)]
pub struct Report {
    version: u32,
    pub(crate) models: Vec<Accuracy>,
    pub(crate) launches: Vec<Launch>,
    pub(crate) details: Vec<Details>,
}

impl Report {
    /// Puts the entries of all processes in the order of their launches.
    pub fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_by_key(|entry| entry.submitted);
        let key = |launch: &Launch| launch.details.map(|index| (launch.pid, index));
        let mut unplaced: HashMap<_, _> =
            entries.iter_mut().filter_map(|entry| key(&entry.launch).zip(entry.details.take())).collect();
        let mut report = Self { version: VERSION, models: Vec::new(), launches: Vec::new(), details: Vec::new() };
        let mut places = HashMap::new();
        for Entry { mut launch, .. } in entries {
            if let Some((key, details)) = key(&launch).and_then(|key| unplaced.remove_entry(&key)) {
                places.insert(key, report.details.len());
                report.details.push(details);
            }
            launch.details = key(&launch).and_then(|key| places.get(&key).copied());
            if report.models.iter().all(|model| model.gpu != launch.gpu) {
                let parameters = launch.gpu.parse().ok().and_then(Calibration::of).map(|found| found.parameters);
                report.models.push(Accuracy {
                    gpu: launch.gpu.clone(),
                    median_error: parameters.map(|parameters| parameters.median_error),
                    error_at_90th_percentile: parameters.map(|parameters| parameters.high_error),
                });
            }
            report.launches.push(launch);
        }
        report
    }

    fn json(&self) -> String {
        serde_json::to_string(self).expect("its keys are strings")
    }

    fn page(&self) -> String {
        // No name can then end the script element.
        let data = self.json().replace('<', "\\u003c");
        let notes = serde_json::json!(self.caveats()).to_string().replace('<', "\\u003c");
        format!(
            "{PAGE}<script id=\"data\" type=\"application/json\">[{data},{notes}]</script>\n<script>\n{SCRIPT}</script>\n"
        )
    }
}

/// One of the files of a profile.
pub struct OutputFile {
    /// Its name in the folder.
    pub name: &'static str,
    /// Its contents.
    pub text: fn(&Report) -> String,
    /// Whether a file that starts with this text is an earlier profile's.
    pub recognise: fn(&str) -> bool,
}

/// The JSON comes last, so that it is there only if the page is.
pub const FILES: [OutputFile; 2] = [
    OutputFile {
        name: "profile.html",
        text: Report::page,
        recognise: |start| start.contains("<title>wavetank profile</title>"),
    },
    OutputFile {
        name: "profile.json",
        text: |report| report.json() + "\n",
        recognise: |start| start.starts_with("{\"version\":") && start.contains(",\"models\":["),
    },
];
