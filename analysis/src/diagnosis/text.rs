//! The diagnosis for a person.

use std::io::{self, Write};

use super::collectives::{CollectiveKind, LateArrival};
use super::critical_path::{PathPart, PathProcess};
use super::{
    Collectives, CriticalPath, Diagnosis, Finding, FrameReport, GpuTime, MemoryReport, Rank, StepReport,
    WhatIf,
};
use crate::table::{Cell, Format, Layout, Rows, Table, TimeUnit, shorten, shorten_apart};
use cutrace_text::{counted, duration, percent, printable, wrapped};

const FINDINGS_SHOWN: usize = 6;
/// Causes under this part of the wall time are shown together.
const SMALL: u64 = 200;
/// With more GPUs than this, each gets one line.
const GPUS_IN_FULL: usize = 4;
/// With more ranks than this, only the slowest are shown.
const PEERS_SHOWN: usize = 8;
const FRAME_LOOPS_SHOWN: usize = 4;
const STUTTERS_SHOWN: usize = 5;
const WIDEST_PROSE: usize = 100;

fn time(nanos: u64) -> String {
    duration(nanos as i64)
}

impl Diagnosis {
    pub fn write(&self, terminal_width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        let width = Some(terminal_width.unwrap_or(WIDEST_PROSE).min(WIDEST_PROSE));
        if let Some(what_if) = &self.what_if {
            self.what_if_lines(what_if)
                .iter()
                .try_for_each(|line| writeln!(out, "{}", wrapped(line, "", width)))?;
            writeln!(out)?;
        }
        if self.findings.is_empty() {
            writeln!(out, "No finding: nothing that cutrace looks for costs a noticeable part of the time.")?;
        }
        for (number, finding) in (1..).zip(self.findings.iter().take(FINDINGS_SHOWN)) {
            writeln!(
                out,
                "{}{}",
                if number == 1 { "" } else { "\n" },
                wrapped(&finding.headline(), &format!("{number}. "), width)
            )?;
            finding
                .evidence
                .iter()
                .try_for_each(|line| writeln!(out, "{}", wrapped(line, "   - ", width)))?;
            writeln!(out, "{}", wrapped(&format!("Remedy: {}", finding.remedy), "   ", width))?;
            if let Some(gain) = self.gain_of(finding) {
                writeln!(out, "{}", wrapped(&format!("Gain: {gain}"), "   ", width))?;
            }
        }
        if let more @ 1.. = self.findings.len().saturating_sub(FINDINGS_SHOWN) {
            writeln!(out, "\n`-f json` shows {}.", counted(more, "smaller finding"))?;
        }
        self.frames.iter().take(FRAME_LOOPS_SHOWN).try_for_each(|frames| frames.write(width, out))?;
        if let more @ 1.. = self.frames.len().saturating_sub(FRAME_LOOPS_SHOWN) {
            writeln!(out, "\n`-f json` shows the frames of {}.", counted(more, "other process"))?;
        }
        let layout = Layout { terminal_width, ..Layout::new(Format::Column) };
        if self.gpus.len() > GPUS_IN_FULL {
            writeln!(out)?;
            layout.write(&self.gpu_table(), out)?;
        } else {
            for gpu in &self.gpus {
                writeln!(out, "\n{}, {}: {}", gpu.title(), printable(&gpu.name), time(gpu.wall_ns))?;
                Layout { has_header: false, ..layout }.write(&gpu.table(), out)?;
            }
        }
        let paragraphs =
            [self.flops.summary(), self.memory.as_ref().map(MemoryReport::lines).unwrap_or_default()];
        for lines in paragraphs.iter().filter(|lines| !lines.is_empty()) {
            writeln!(out)?;
            lines.iter().try_for_each(|line| writeln!(out, "{}", wrapped(line, "", width)))?;
        }
        if let Some(steps) = self.steps.as_ref().filter(|steps| !steps.are_frames) {
            steps.write(width, out)?;
        }
        if let Some(path) = &self.critical_path {
            writeln!(out, "\n{}", wrapped(&self.path_title(path), "", width))?;
            Layout { has_header: false, ..layout }.write(&path.table(), out)?;
            path.remarks().iter().try_for_each(|line| writeln!(out, "{}", wrapped(line, " ", width)))?;
        }
        if !self.collectives.kinds.is_empty() {
            writeln!(out, "\nCollectives, for the mean rank")?;
            layout.write(&self.collectives.table().in_unit(TimeUnit::Msec), out)?;
            self.collectives
                .remarks()
                .iter()
                .try_for_each(|line| writeln!(out, "{}", wrapped(line, " ", width)))?;
        }
        if !self.ranks.is_empty() {
            let shown = self.ranks.len().min(PEERS_SHOWN);
            writeln!(
                out,
                "\nThe slowest {shown} of {}, by a {} without communication and waits",
                counted(self.ranks.len(), "process"),
                self.noun()
            )?;
            layout.write(&Rank::table(&self.ranks[..shown]).in_unit(TimeUnit::Msec), out)?;
        }
        self.notes
            .iter()
            .chain(&self.warnings)
            .try_for_each(|note| writeln!(out, "\n{}", wrapped(note, "", width)))
    }

    fn noun(&self) -> &'static str {
        self.steps.as_ref().map_or("step", StepReport::noun)
    }

    /// Such as "The median step would go from 28.5 ms to 20.0 ms."
    fn step_change(&self, after: Option<u64>) -> Option<String> {
        let (before, after) = (time(self.steps.as_ref()?.p50_ns), time(after?));
        (before != after).then(|| format!(" The median {} would go from {before} to {after}.", self.noun()))
    }

    /// What a finding's cure would gain, in words, if that is known.
    pub fn gain_of(&self, finding: &Finding) -> Option<String> {
        self.gain(finding, "")
    }

    /// As [`Self::gain_of`], and it says what its share is of.
    pub fn explained_gain_of(&self, finding: &Finding) -> Option<String> {
        self.gain(
            finding,
            &format!(" of the run's {} of steady time", time(self.steady_ns.max(finding.saving_ns?))),
        )
    }

    fn gain(&self, finding: &Finding, of_what: &str) -> Option<String> {
        // Where a loader sets the pace, a cure moves the waits among the steps, and their median can grow by chance.
        let is_shorter = |&after: &u64| self.steps.as_ref().is_some_and(|steps| after < steps.p50_ns);
        let step = self.step_change(finding.step_p50_ns.filter(is_shorter)).unwrap_or_default();
        let saving = finding.saving_ns?;
        Some(if saving < finding.time_ns / 100 {
            format!("almost none for the whole run, which waits for something else too.{step}")
        } else {
            format!(
                "at most {} ({}{of_what}).{step}",
                time(saving),
                percent(saving, self.steady_ns.max(saving))
            )
        })
    }

    pub fn what_if_lines(&self, what_if: &WhatIf) -> Vec<String> {
        let changes = what_if.changes.iter().map(|change| {
            let which = match change.matches.first() {
                Some(only) if change.match_count == 1 && *only == change.name => String::new(),
                Some(only) if change.match_count == 1 => format!(" of `{}`", shorten(only, 60)),
                Some(first) => {
                    format!(" of {}, such as `{}`", counted(change.match_count, "name"), shorten(first, 60))
                }
                None => String::new(),
            };
            format!(
                "If `{}` took {} times as long ({}{which}, {} in all),",
                change.name,
                change.factor,
                counted(change.count, "instance"),
                time(change.time_ns)
            )
        });
        let (nanos, steady) = (what_if.saving_ns.unsigned_abs(), self.steady_ns);
        let way = if what_if.saving_ns < 0 { "at least {} longer" } else { "at most {} shorter" };
        let run = way.replace("{}", &format!("{} ({})", time(nanos), percent(nanos, steady)));
        changes
            .chain([format!(
                "the run would be {run}.{}",
                self.step_change(what_if.step_p50_ns).unwrap_or_default()
            )])
            .collect()
    }

    /// Such as "The critical path of the mean step: 28.5 ms".
    pub fn path_title(&self, path: &CriticalPath) -> String {
        let of =
            if self.steps.is_some() { format!("the mean {}", self.noun()) } else { "the steady time".into() };
        let whose = match path.rank {
            _ if self.ranks.is_empty() => String::new(),
            Some(rank) => format!(" of rank {rank}"),
            None => format!(" of process {}", path.pid),
        };
        format!("The critical path of {of}{whose}: {}", time(path.time_ns / path.count as u64))
    }

    fn gpu_table(&self) -> Table<'static> {
        let row = |gpu: &GpuTime| {
            let shares = [gpu.compute_ns, gpu.communication_ns, gpu.copies_ns, gpu.idle_ns]
                .map(|nanos| format!("{:>6}", percent(nanos, gpu.wall_ns)).into());
            let cause = gpu.idle_causes.first().map(|cause| cause.cause.label());
            [Cell::id(gpu.gpu), gpu.rank.map(Cell::id).into(), gpu.host.as_str().into()]
                .into_iter()
                .chain(shares)
                .chain([cause.into()])
                .collect()
        };
        Table::new(
            "GPU,Rank,Host,Compute,Communication,Copies,Idle,Mostly",
            self.gpus.iter().map(row).collect(),
        )
    }

    pub fn table(&self) -> Table<'_> {
        let rows = (1..).zip(&self.findings).map(|(rank, finding)| {
            let texts =
                [finding.kind, &finding.title, &finding.evidence.join(" "), finding.remedy].map(Cell::from);
            [Cell::Id(rank), finding.time_ns.into(), Cell::Decimal(finding.percent, 1)]
                .into_iter()
                .chain(texts)
                .chain([finding.saving_ns.into()])
                .collect()
        });
        Table::new("Rank,Time (ns),Time (%),Kind,Title,Evidence,Remedy,Saving (ns)", rows.collect())
            .remarking(self.notes.iter().chain(&self.warnings).cloned())
    }
}

impl CriticalPath {
    pub fn table(&self) -> Table<'static> {
        let largest = self.parts.iter().map(|part| part.largest.first().map_or("", |most| &most.name));
        let names = shorten_apart(&Vec::from_iter(largest), 50);
        let row = |(part, name): (&PathPart, String)| {
            let most = part.largest.first().filter(|most| most.time_ns >= part.time_ns / 10);
            let most = most
                .map_or(String::new(), |most| format!("{} in `{name}`", percent(most.time_ns, part.time_ns)));
            let figures = [
                format!("{:>10}", time(part.time_ns / self.count as u64)),
                format!("{:>6}", percent(part.time_ns, self.time_ns)),
            ];
            [part.label.into()].into_iter().chain(figures).chain([most]).map(Cell::from).collect()
        };
        Table::new(
            "Part,Time,Share,Mostly",
            self.parts
                .iter()
                .zip(names)
                .filter(|(part, _)| part.time_ns >= self.time_ns / SMALL)
                .map(row)
                .collect(),
        )
    }

    pub fn remarks(&self) -> Vec<String> {
        let on = |process: &PathProcess| {
            let name = process.rank.map_or(format!("process {}", process.pid), |rank| format!("rank {rank}"));
            format!("{name} ({})", percent(process.time_ns, self.time_ns))
        };
        let through: Vec<String> = self
            .processes
            .iter()
            .take(3)
            .filter(|process| process.time_ns >= self.time_ns / 20)
            .map(on)
            .collect();
        let (inferred, all) =
            (self.inferred_dependencies, self.inferred_dependencies + self.recorded_dependencies);
        let inferred = (inferred > 0).then(|| {
            format!(
                "The trace does not say what every wait was for: {} of {all} inferred from times.",
                counted(inferred, "link")
            )
        });
        (!through.is_empty())
            .then(|| format!("It runs on {}.", through.join(", ")))
            .into_iter()
            .chain(inferred)
            .collect()
    }
}

impl Collectives {
    pub fn table(&self) -> Table<'static> {
        let row = |kind: &CollectiveKind| {
            let figures = [kind.count, kind.time_ns, kind.exposed_ns, kind.hidden_ns].map(Cell::from);
            let rate = kind.gb_per_s.map(|rate| Cell::Decimal(rate, 1));
            [kind.name.clone().into()]
                .into_iter()
                .chain(figures)
                .chain([kind.waiting_ns.into(), rate.into()])
                .collect()
        };
        Table::new(
            "Kind,Count,Time (ns),Exposed (ns),Hidden (ns),Waiting (ns),GB/s",
            self.kinds.iter().map(row).collect(),
        )
    }

    /// Who came last, the longest waits first.
    pub fn remarks(&self) -> Vec<String> {
        const SHOWN: usize = 5;
        let all: u64 = self.last_arrivals.iter().map(|late| late.wait_ns).sum();
        let mut longest: Vec<_> = self.last_arrivals.iter().filter(|late| late.wait_ns > all / 50).collect();
        longest.sort_by_key(|late| std::cmp::Reverse(late.wait_ns));
        let line = |late: &&LateArrival| {
            let who = late.rank.map_or(format!("Process {}", late.pid), |rank| format!("Rank {rank}"));
            let why = match &late.doing {
                Some(doing) if late.unexplained_ns <= late.wait_ns / 2 => format!(", mostly {doing}"),
                _ => ", which is unexplained: its recording began later".into(),
            };
            format!(
                "{who} came {} late to {} at {}{why}.",
                time(late.wait_ns),
                late.name,
                duration(late.start_ns)
            )
        };
        longest.iter().take(SHOWN).map(line).collect()
    }
}

impl Rank {
    pub fn table(ranks: &[Self]) -> Table<'static> {
        let has_ranks = ranks.iter().any(|rank| rank.rank.is_some());
        let has_hosts = ranks.iter().any(|rank| !rank.host.is_empty());
        let row = |rank: &Self| {
            let who = [
                has_ranks.then(|| rank.rank.map(Cell::id).into()),
                has_hosts.then(|| rank.host.as_str().into()),
                Some(Cell::id(rank.pid)),
            ];
            who.into_iter()
                .flatten()
                .chain([rank.steps as u64, rank.own_ns, rank.p50_ns, rank.max_ns].map(Cell::from))
                .collect()
        };
        let (rank, host) = (if has_ranks { "Rank," } else { "" }, if has_hosts { "Host," } else { "" });
        Table::new(
            &format!("{rank}{host}PID,Steps,Own (ns),p50 (ns),Max (ns)"),
            ranks.iter().map(row).collect(),
        )
    }
}

impl GpuTime {
    /// Such as "GPU 9 (rank 1)".
    pub fn title(&self) -> String {
        format!("GPU {}{}", self.gpu, self.rank.map_or(String::new(), |rank| format!(" (rank {rank})")))
    }

    fn table(&self) -> Table<'static> {
        let (large, small): (Vec<_>, Vec<_>) =
            self.idle_causes.iter().partition(|cause| cause.time_ns >= self.wall_ns / SMALL);
        let parts = [
            ("compute", self.compute_ns),
            ("communication", self.communication_ns),
            ("copies", self.copies_ns),
            ("idle", self.idle_ns),
        ];
        let ranges = large.iter().map(|cause| cause.range.as_deref().unwrap_or_default());
        let causes = large.iter().zip(shorten_apart(&Vec::from_iter(ranges), 70)).map(|(cause, range)| {
            let range = if cause.range.is_some() { format!(" in `{range}`") } else { String::new() };
            (format!("  {}{range}", cause.cause.label()), cause.time_ns)
        });
        let rest = (!small.is_empty()).then(|| {
            (
                format!("  {}", counted(small.len(), "smaller cause")),
                small.iter().map(|cause| cause.time_ns).sum(),
            )
        });
        let lines = parts.into_iter().map(|(part, nanos)| (part.to_owned(), nanos)).chain(causes).chain(rest);
        let row = |(part, nanos): (String, u64)| {
            vec![
                part.into(),
                format!("{:>10}", time(nanos)).into(),
                format!("{:>6}", percent(nanos, self.wall_ns)).into(),
            ]
        };
        Table::new("Part,Time,Share", lines.map(row).collect::<Rows>())
    }
}

impl FrameReport {
    fn write(&self, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\n{}", wrapped(&self.title(), "", width))?;
        self.lines().iter().try_for_each(|line| writeln!(out, "{}", wrapped(line, " ", width)))?;
        for stutter in self.stutters.iter().take(STUTTERS_SHOWN) {
            writeln!(out, "{}", wrapped(&stutter.sentence(), " - ", width))?;
        }
        if self.stutters.len() > STUTTERS_SHOWN {
            writeln!(out, " `-f json` explains the worst {}.", self.stutters.len())?;
        }
        Ok(())
    }
}

impl StepReport {
    fn write(&self, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        let warm_ups = if self.warm_ups_left_out > 0 {
            format!(", and {} left out", counted(self.warm_ups_left_out, "warm-up"))
        } else {
            String::new()
        };
        writeln!(
            out,
            "\n{}",
            wrapped(&format!("{}, {}: {}{warm_ups}", self.heading(), self.marker, self.count), "", width)
        )?;
        writeln!(out, " p50 {}, p99 {}, max {}", time(self.p50_ns), time(self.p99_ns), time(self.max_ns))?;
        self.caveat()
            .iter()
            .chain(&self.evidence())
            .try_for_each(|line| writeln!(out, "{}", wrapped(line, " ", width)))
    }

    pub fn heading(&self) -> &'static str {
        if self.are_frames {
            "Frames"
        } else if self.is_repeat {
            "Repeats"
        } else {
            "Steps"
        }
    }

    pub fn caveat(&self) -> Option<String> {
        self.is_repeat.then(|| "Nothing marks this as a step, and it may be only a layer of one. `--step NAME` names the range that is a step.".into())
    }
}
