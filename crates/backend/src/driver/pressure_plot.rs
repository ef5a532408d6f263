//! Register pressure as SVG: for each function, a panel for each class of register, above a strip of its source lines.

use std::{fmt::Write, ops::Range};

use wavetank_isa::{Encoding, Opcode};

use super::profile::Profile;
use crate::{
    ir::{Class, Op},
    passes::Limits,
};

const COLOURS: [&str; 3] = ["#1b7837", "#2166ac", "#762a83"];
const WARNING_COLOUR: &str = "#b2182b";
const WIDTH: f32 = 900.0;
const PANEL_HEIGHT: f32 = 170.0;
const LEFT_MARGIN: f32 = 64.0;
const RIGHT_MARGIN: f32 = 130.0;
const LINE_HEIGHT: f32 = 16.0;
/// About that of a character.
const LETTER_WIDTH: f32 = 7.0;
/// A longer function is drawn with several slots to a column, each column as high as its highest.
const MOST_COLUMNS: usize = 450;

/// `text` as SVG shows it unchanged.
fn escaped(text: &str) -> String {
    html_escape::encode_text(&wavetank_system::printable(text)).into_owned()
}

/// Round numbers from 0 to `most`, about `count` of them.
fn ticks(most: usize, count: usize) -> impl Iterator<Item = usize> {
    let mut steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
    (0..=most).step_by(steps.find(|step| most / step <= count).unwrap_or(1))
}

/// The class whose spill `op` saves or restores, if it does.
fn spilled_by(profile: &Profile<'_>, op: &Op) -> Option<Class> {
    let function = profile.function;
    let to = match op.opcode() {
        Opcode::VWritelaneB32 | Opcode::VReadlaneB32 => "lanes",
        Opcode::VAccvgprWriteB32 | Opcode::VAccvgprReadB32 => "agprs",
        _ if op.inst().encoding() == Encoding::Scratch => "scratch",
        _ => return None,
    };
    // Once registers have been assigned, a spill's instructions cannot be told from the program's own of their kind.
    let serves_spill = !op.has_virtuals() || op.virtual_units().any(|unit| function.virtuals.is_resident(unit));
    let spill = function.kernel.as_ref()?.spills.iter().find(|spill| spill.to == to)?;
    serves_spill.then_some(spill.class)
}

/// One class of one function.
struct Panel<'a> {
    profile: &'a Profile<'a>,
    class: Class,
    limit: u32,
    /// The count at the top of the panel.
    top: u32,
    /// The most registers with which each number of waves fits, rising.
    steps: Vec<(u32, u32)>,
}

impl<'a> Panel<'a> {
    fn new(profile: &'a Profile<'a>, class: Class, limits: Limits) -> Self {
        let function = profile.function;
        let peak = profile.ranges.peak(class);
        let limit = limits.classes[class as usize].min(if class == Class::Sgpr { u32::MAX } else { limits.total });
        let agprs = profile.ranges.peak(Class::Agpr);
        let step = |waves| Some((function.target.vgprs_for_waves(function.wave, waves).checked_sub(agprs)?, waves));
        let all_waves = (1..=function.target.info().waves_per_simd).rev().filter(|_| class == Class::Vgpr);
        let mut steps: Vec<_> = all_waves.filter_map(step).collect();
        steps.dedup_by_key(|&mut (count, _)| count);
        // A far limit would flatten the curve, so then the panel ends at the first step that the peak fits under.
        let first_above = steps.iter().map(|&(count, _)| count).find(|&count| count >= peak);
        let reach = if limit <= 4 * peak { limit } else { first_above.unwrap_or(2 * peak).min(limit) };
        let top = reach.max(peak).max(4);
        steps.retain(|&(count, _)| count <= top.min(limit));
        Self { profile, class, limit, top, steps }
    }

    fn y(&self, count: u32) -> f32 {
        PANEL_HEIGHT * (1.0 - count as f32 / self.top as f32)
    }

    fn level(&self, out: &mut String, count: u32, style: &str) {
        let _ = writeln!(out, r#"<path d="M0,{:.1}H{WIDTH}" {style}/>"#, self.y(count));
    }

    fn draw_axes(&self, out: &mut String) {
        for count in ticks(self.top as usize, 5).map(|count| count as u32) {
            self.level(out, count, r##"stroke="#eee""##);
            let _ = writeln!(out, r#"<text x="-6" y="{:.1}" text-anchor="end">{count}</text>"#, self.y(count) + 4.0);
        }
        let _ = writeln!(out, r#"<path d="M0,0V{PANEL_HEIGHT}H{WIDTH}" fill="none" stroke="black"/>"#);
        let place = format!("translate(-42,{}) rotate(-90)", PANEL_HEIGHT / 2.0);
        let _ = writeln!(out, r#"<text transform="{place}" text-anchor="middle">live {}s</text>"#, self.class.name());
    }

    fn draw_levels(&self, out: &mut String) {
        let mut last_label = f32::MAX;
        for &(count, waves) in &self.steps {
            self.level(out, count, r##"stroke="#777" stroke-dasharray="2 4""##);
            if last_label - self.y(count) >= LINE_HEIGHT * 0.7 {
                last_label = self.y(count);
                let noun = if waves == 1 { "wave" } else { "waves" };
                let label = format!("{waves} {noun} up to {count}");
                let _ = writeln!(
                    out,
                    r##"<text x="{}" y="{:.1}" fill="#555">{label}</text>"##,
                    WIDTH + 6.0,
                    last_label + 4.0
                );
            }
        }
        if self.limit <= self.top {
            self.level(out, self.limit, &format!(r#"stroke="{WARNING_COLOUR}" stroke-dasharray="8 4""#));
            let place = format!(r#"x="{WIDTH}" y="{:.1}" text-anchor="end""#, self.y(self.limit) - 4.0);
            let _ = writeln!(out, r#"<text {place} fill="{WARNING_COLOUR}">limit {}</text>"#, self.limit);
        }
    }

    /// Draws the highest of `slots`, with a tooltip, and a mark if they have a spill.
    fn draw_column(&self, out: &mut String, slots: Range<usize>) {
        let profile = self.profile;
        let pressure = &profile.ranges.pressure[self.class as usize];
        let highest = slots.clone().rev().max_by_key(|&slot| pressure[slot]).unwrap_or(slots.start);
        let count = pressure[highest];
        // Whole pixels leave no seam between columns.
        let left = x_of(profile, slots.start).round();
        let width = x_of(profile, slots.end).round() - left;
        let is_spill = |op: &&Op| spilled_by(profile, op) == Some(self.class);
        let spills = profile.ops[slots].iter().flatten().copied().filter(is_spill).count();

        let mut tip = format!("{count} {}s live\n{}", self.class.name(), escaped(&profile.place(highest)));
        tip.extend(profile.ops[highest].map(|op| format!("\n{}", op.name())));
        tip.extend((spills > 0).then(|| format!("\nsaves and restores of spills: {spills}")));
        let span = format!(r#"x="{left}" width="{width}""#);
        let _ = write!(
            out,
            r#"<g class="column"><title>{tip}</title><rect {span} height="{PANEL_HEIGHT}" fill="transparent"/>"#
        );
        let _ = write!(out, r#"<rect {span} y="{:.1}" height="{:.1}"/>"#, self.y(count), PANEL_HEIGHT - self.y(count));
        if spills > 0 {
            let _ =
                write!(out, r#"<path d="M{:.1},{PANEL_HEIGHT}l-4,8h8z" fill="{WARNING_COLOUR}"/>"#, left + width / 2.0);
        }
        out.push_str("</g>\n");
    }

    fn draw(&self, out: &mut String) {
        let profile = self.profile;
        let colour = COLOURS[self.class as usize];
        let peak = profile.ranges.peak(self.class);
        let all_spills = profile.function.kernel.iter().flat_map(|kernel| &kernel.spills);
        let spilled: u32 = all_spills.filter(|spill| spill.class == self.class).map(|spill| spill.width).sum();
        let _ = write!(out, r#"<text y="-8" fill="{colour}">{}: peak {peak}, limit {}"#, self.class.name(), self.limit);
        if spilled > 0 {
            let _ = write!(
                out,
                r#"<tspan dx="16" fill="{WARNING_COLOUR}">▲ saves and restores of {spilled} spilled</tspan>"#
            );
        }
        out.push_str("</text>\n");
        self.draw_axes(out);
        let _ = writeln!(out, r#"<g fill="{colour}" fill-opacity="0.75" shape-rendering="crispEdges">"#);
        let slots = profile.ops.len();
        let per_column = slots.div_ceil(MOST_COLUMNS).max(1);
        (0..slots).step_by(per_column).for_each(|first| self.draw_column(out, first..slots.min(first + per_column)));
        out.push_str("</g>\n");
        self.draw_levels(out);
    }
}

fn x_of(profile: &Profile<'_>, slot: usize) -> f32 {
    WIDTH * slot as f32 / profile.ops.len().max(1) as f32
}

/// A band for each run of instructions from one line. It is labelled if it is the widest where its label would stand.
fn draw_source_lines(out: &mut String, profile: &Profile<'_>) {
    let places: Vec<String> = (0..profile.ops.len()).map(|slot| profile.place(slot)).collect();
    let mut bands = Vec::new();
    let mut first = 0;
    for (index, run) in places.chunk_by(|a, b| a == b).enumerate() {
        let left = x_of(profile, first);
        first += run.len();
        let width = x_of(profile, first) - left;
        if width >= 1.0 {
            let shade = ["#ddd", "#bbb"][index % 2];
            let shape = format!(r#"x="{left:.1}" width="{width:.1}" height="8" fill="{shade}""#);
            let _ = writeln!(out, "<rect {shape}><title>{}</title></rect>", escaped(&run[0]));
        }
        bands.push((left..left + width, run[0].rsplit('/').next().unwrap_or_default()));
    }
    bands.sort_by(|(a, _), (b, _)| (b.end - b.start).total_cmp(&(a.end - a.start)));
    let mut labelled: Vec<Range<f32>> = Vec::new();
    for (band, label) in bands {
        let room = band.start..band.start + LETTER_WIDTH * (label.chars().count() + 2) as f32;
        if room.end <= WIDTH + RIGHT_MARGIN
            && labelled.iter().all(|other| other.end <= room.start || room.end <= other.start)
        {
            let _ = writeln!(out, r##"<path d="M{:.1},0V24" stroke="#555"/>"##, room.start);
            let _ = writeln!(out, r#"<text x="{:.1}" y="22">{}</text>"#, room.start + 3.0, escaped(label));
            labelled.push(room);
        }
    }
    let _ = writeln!(out, r#"<text x="-6" y="9" text-anchor="end">source</text>"#);
}

fn draw_instruction_axis(out: &mut String, profile: &Profile<'_>) {
    for slot in ticks(profile.ops.len(), 10) {
        let x = x_of(profile, slot);
        let _ = writeln!(
            out,
            r#"<path d="M{x:.1},0v5" stroke="black"/><text x="{x:.1}" y="22" text-anchor="middle">{slot}</text>"#
        );
    }
    let _ = writeln!(out, r#"<text x="{}" y="22">instruction</text>"#, WIDTH + 24.0);
}

#[derive(Default)]
pub(super) struct Plot {
    body: String,
    height: f32,
}

impl Plot {
    /// Draws something whose origin is `above` below what is there, and which reaches `below` further.
    fn stack(&mut self, above: f32, below: f32, draw: impl FnOnce(&mut String)) {
        self.height += above;
        let _ = writeln!(self.body, r#"<g transform="translate({LEFT_MARGIN},{})">"#, self.height);
        draw(&mut self.body);
        self.body.push_str("</g>\n");
        self.height += below;
    }

    pub fn add(&mut self, profile: &Profile<'_>, pass: &str, classes: &[Class], limits: Limits) {
        let function = profile.function;
        let name = wavetank_object::demangle(profile.module.name(function.symbol));
        let title = escaped(&format!("{} on {}, after {pass}", wavetank_system::short_name(&name), function.target));
        self.stack(1.5 * LINE_HEIGHT, 0.0, |out| {
            _ = writeln!(out, r#"<text font-size="14" font-weight="bold">{title}</text>"#)
        });
        for &class in classes.iter().filter(|&&class| class != Class::Agpr || profile.ranges.peak(class) > 0) {
            self.stack(2.0 * LINE_HEIGHT, PANEL_HEIGHT, |out| Panel::new(profile, class, limits).draw(out));
        }
        self.stack(0.0, 2.0 * LINE_HEIGHT, |out| draw_instruction_axis(out, profile));
        self.stack(0.0, 2.5 * LINE_HEIGHT, |out| draw_source_lines(out, profile));
    }

    pub fn into_svg(self) -> String {
        let size = format!(r#"width="{}" height="{}""#, LEFT_MARGIN + WIDTH + RIGHT_MARGIN, self.height);
        let head =
            format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">"#);
        let style = "<style>.column:hover { fill: black }</style>";
        format!("{head}\n{style}\n<rect {size} fill=\"white\"/>\n{}</svg>\n", self.body)
    }
}
