//! A diff for a person: as a table, or as Markdown for a pull request.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::memory::GATED_FROM;
use super::{Category, Change, Diff, Part, PeakChange, Verdict};
use crate::memory::size;
use crate::table::{Cell, Format, Layout, Table, shorten_apart};
use cutrace_text::{counted, duration, printable, wrapped};

const COLUMNS: &str = "Verdict,Effect,Change,A,B,Count,Kind,Name";
const FAILING_PEAKS_SHOWN: usize = 4;
const LONGEST_NAME_IN_MARKDOWN: usize = 100;

fn signed(nanos: i64) -> String {
    format!("{}{}", if nanos > 0 { "+" } else { "" }, duration(nanos))
}

impl Verdict {
    fn label(self) -> &'static str {
        ["slower", "faster", "appeared", "vanished", "unsure", "the same"][self as usize]
    }
}

impl Change {
    pub fn cells(&self) -> [String; 8] {
        let kind = match self.category {
            Category::Step => "step",
            Category::Cycle => "cycle",
            Category::Kernel => "kernel",
            Category::Memory => "memory",
            Category::Range => "range",
            Category::CudaCall => "CUDA call",
            Category::OsCall => "OS call",
            Category::AllKernels => "kernels",
            Category::Stalls => "stalls",
            Category::VulkanCall => "Vulkan call",
            Category::CommandBuffer => "command buffer",
            Category::AllCommandBuffers => "command buffers",
            Category::RenderPass => "render pass",
            Category::Label => "label",
            Category::Command => "command",
        };
        let (a, b) = (self.a_count, self.b_count);
        [
            format!("{}{}", self.verdict.label(), if self.fails { ", FAILS" } else { "" }),
            signed(self.change_ns),
            self.change_percent.map_or(String::new(), |percent| format!("{percent:+.1}%")),
            duration(self.a_ns),
            duration(self.b_ns),
            if a == b { a.to_string() } else { format!("{a} → {b}") },
            kind.into(),
            self.name.clone(),
        ]
    }
}

impl PeakChange {
    fn sentence(&self) -> String {
        let signed = |bytes: i64| format!("{}{}", if bytes > 0 { "+" } else { "" }, size(bytes));
        let what = if self.in_use {
            "The most device memory in use".into()
        } else {
            format!("The peak of {}", self.kind.noun())
        };
        let what = match &self.place {
            Some(place) => format!("{what} on {place}"),
            None if self.only_highest => format!("{what}, where that is highest,"),
            None => what,
        };
        let (a, b) = (size(self.a_bytes), size(self.b_bytes));
        if self.change_bytes == 0 {
            return format!("{what} was {a} in both.");
        }
        let change = self
            .change_percent
            .filter(|percent| percent.abs() >= 0.05)
            .map_or_else(|| signed(self.change_bytes), |percent| format!("{percent:+.1}%"));
        let holders: Vec<String> = self
            .holders
            .iter()
            .map(|holder| format!("{} ({})", holder.name, signed(holder.change_bytes)))
            .collect();
        let holders = if holders.is_empty() { String::new() } else { format!(": {}", holders.join("; ")) };
        format!(
            "{what} was {a} in A and {b} in B ({change}){}{holders}.",
            if self.fails { ", FAILS" } else { "" }
        )
    }
}

/// For the same peak in each place: those that fail, or else the one that has changed most.
fn peak_sentences(peaks: &[PeakChange]) -> Vec<String> {
    let mut peaks: Vec<&PeakChange> = peaks.iter().collect();
    peaks.sort_by_key(|peak| Reverse((peak.fails, peak.change_bytes.unsigned_abs(), peak.b_bytes)));
    let failing = peaks.iter().filter(|peak| peak.fails).count();
    let (shown, rest) = peaks.split_at(failing.clamp(1, FAILING_PEAKS_SHOWN));
    let others = counted(rest.len(), "other place");
    let summary = match failing.saturating_sub(shown.len()) {
        _ if rest.is_empty() => None,
        0 if failing == 0 => Some(format!("It changed by no more in {others}.")),
        0 => Some(format!("It passes in {others}.")),
        more => Some(format!("It also fails in {more} of {others}; `-f json` has them all.")),
    };
    shown.iter().map(|peak| peak.sentence()).chain(summary).collect()
}

impl Diff {
    /// The conclusion, and what the figures are for.
    pub fn opening(&self) -> Vec<String> {
        let noun = if self.steps_are_frames {
            "frame"
        } else if self.is_repeat {
            "repeat"
        } else {
            "step"
        };
        let sums = [(&self.kernels, "kernels that compute"), (&self.command_buffers, "command buffers")];
        let [kernels, command_buffers] = sums.map(|(all, what)| {
            let [verdict, _, change, a, b, ..] =
                all.as_ref().filter(|all| all.a_ns > 0 && all.b_ns > 0)?.cells();
            Some(format!("All {what} took {a} in A and {b} in B ({change}): {verdict}."))
        });
        let (first, whole, last) = if let Some(step) = &self.step {
            let [verdict, _, change, a, b, ..] = step.cells();
            let [marker, other] = [&self.a, &self.b].map(|side| side.step_marker.clone().unwrap_or_default());
            let markers = if marker == other { marker } else { format!("in A {marker}, and in B {other}") };
            let [count_a, count_b] = [&self.a, &self.b].map(|side| side.steps.unwrap_or(0));
            let caveat = if self.is_repeat {
                " It may be only a layer of a step; `--step NAME` names the step."
            } else {
                ""
            };
            (
                format!("A {noun} took {a} in A and {b} in B ({change}): {verdict}."),
                format!("From one {noun} to the next, the mean"),
                format!(
                    "All figures are for one {noun}, {markers}. A has {count_a} and B has {count_b}.{caveat}"
                ),
            )
        } else {
            let [a, b] = [&self.a, &self.b].map(|side| duration(side.duration_ns as i64));
            (
                format!("The runs took {a} and {b}."),
                "The time".into(),
                "No step repeats in both, so the figures are totals.".into(),
            )
        };
        let times = [Some(first), self.split(&whole), kernels, command_buffers, Some(last)];
        let peaks = self.memory.chunk_by(|one, next| (one.kind, one.in_use) == (next.kind, next.in_use));
        times.into_iter().flatten().chain(peaks.flat_map(peak_sentences)).collect()
    }

    /// Such as "The time changed by +2.5 ms: launching +2.0 ms, compute +500.0 µs."
    fn split(&self, whole: &str) -> Option<String> {
        const MOST_NAMED: usize = 6;
        let sum = |parts: &[Part]| parts.iter().map(|part| part.change_ns).sum::<i64>();
        let largest = self.parts.first()?.change_ns.abs();
        let count =
            self.parts.iter().take(MOST_NAMED).filter(|part| part.change_ns.abs() > largest / 20).count();
        let (named, rest) = self.parts.split_at(count);
        let ranges = named.iter().map(|part| part.range.as_deref().unwrap_or_default());
        let ranges = shorten_apart(&Vec::from_iter(ranges), 60);
        let name = |(part, range): (&Part, String)| {
            let range = if part.range.is_some() { format!(" in `{range}`") } else { String::new() };
            format!("{}{range} {}", part.label, signed(part.change_ns))
        };
        let rest = (sum(rest) != 0).then(|| format!("all else {}", signed(sum(rest))));
        let list: Vec<String> = named.iter().zip(ranges).map(name).chain(rest).collect();
        (count > 0).then(|| format!("{whole} changed by {}: {}.", signed(sum(&self.parts)), list.join(", ")))
    }

    pub fn closing(&self, rows: usize) -> Vec<String> {
        let more = self.changes.len().saturating_sub(rows);
        let mut lines =
            vec![format!("Within the noise, or too small to matter: {}.", counted(self.unchanged, "item"))];
        lines.extend((more > 0).then(|| format!("`--rows` shows {}.", counted(more, "smaller change"))));
        lines.extend(self.changes.iter().any(|change| change.verdict == Verdict::Unsure).then(|| "What is unsure came under four times, or changed in only a moment of the run. That alone cannot fail the gate.".into()));
        for (name, side) in [("A", &self.a), ("B", &self.b)] {
            lines.extend(side.warnings.iter().map(|warning| format!("In {name}: {warning}")));
        }
        let gate = |limit| {
            if self.is_too_slow() {
                format!("FAILED: slower by more than {limit}%.")
            } else if let unsure @ 1.. =
                self.changes.iter().chain(&self.step).filter(|change| change.may_fail).count()
            {
                format!(
                    "Passed, but {} may be slower by more than {limit}%. Longer runs would tell.",
                    counted(unsure, "unsure item")
                )
            } else {
                format!("Passed: nothing is slower by more than {limit}%.")
            }
        };
        let memory_gate = |limit| {
            if self.memory.iter().any(|peak| peak.fails) {
                return format!("FAILED: a peak of memory is higher by more than {limit}%.");
            }
            let is_only_small = self.memory.iter().any(|peak| peak.is_over(limit));
            let floor =
                if is_only_small { format!(" and by {} or more", size(GATED_FROM)) } else { String::new() };
            if self.memory.iter().any(|peak| peak.only_highest) {
                format!(
                    "Passed: no peak of memory that was compared is higher by more than {limit}%{floor}. The runs \
                     have different GPUs, hosts or ranks, so only the highest were compared."
                )
            } else {
                format!("Passed: no peak of memory is higher by more than {limit}%{floor}.")
            }
        };
        let gates = [self.fail_above_percent.map(gate), self.fail_memory_above_percent.map(memory_gate)];
        lines.into_iter().chain(gates.into_iter().flatten()).collect()
    }

    pub fn write_table(
        &self,
        rows: usize,
        terminal_width: Option<usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.opening().iter().try_for_each(|line| writeln!(out, "{}", wrapped(line, "", terminal_width)))?;
        if !self.changes.is_empty() {
            let rows = self.changes.iter().take(rows).map(|change| change.cells().map(Cell::Text).into());
            writeln!(out)?;
            Layout { terminal_width, ..Layout::new(Format::Column) }
                .write(&Table::new(COLUMNS, rows.collect()), out)?;
        }
        writeln!(out)?;
        self.closing(rows).iter().try_for_each(|line| writeln!(out, "{}", wrapped(line, "", terminal_width)))
    }

    pub fn write_markdown(&self, rows: usize, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}\n", markdown(&self.opening().join(" ")))?;
        if !self.changes.is_empty() {
            writeln!(out, "| {} |\n|---|--:|--:|--:|--:|--:|---|---|", COLUMNS.replace(',', " | "))?;
            let cells: Vec<_> = self.changes.iter().take(rows).map(Change::cells).collect();
            let names: Vec<_> = cells.iter().map(|[.., name]| name).collect();
            for ([figures @ .., _], name) in cells.iter().zip(shorten_apart(&names, LONGEST_NAME_IN_MARKDOWN))
            {
                writeln!(out, "| {} | {} |", figures.join(" | "), code(&name))?;
            }
            writeln!(out)?;
        }
        writeln!(out, "{}", markdown(&self.closing(rows).join(" ")))
    }
}

/// Prose may hold a program's names, which must not become markup.
fn markdown(text: &str) -> String {
    printable(text)
        .chars()
        .flat_map(|letter| "\\`*_[]<>&|~@#$".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

/// A code span inside a table's cell.
fn code(text: &str) -> String {
    let fence = "`".repeat(1 + text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0));
    format!("{fence} {} {fence}", printable(text).replace('|', "\\|"))
}
