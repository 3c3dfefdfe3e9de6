//! Who held each GPU's memory at its peak, and what was never freed.

use cutrace_model::{Event, GpuId, Kinds, Source, Trace};
use cutrace_text::duration;

use super::definition::Definition;
use super::report::{Aggregator, Report};
use crate::memory::{Account, Clues, Figures, Holder, Kind, Label, MIB, Moment, Origin, Part, Usage, size};
use crate::table::{Cell, Rows, Table};

const TOTAL: &str = "total";
const IN_USE: &str = "in-use";
/// The arguments that choose what tells rows apart, each with its column.
const KEYS: [(&str, &str); 5] = [
    ("process", "PID"),
    ("library", "Library"),
    ("range", "Range"),
    ("operator", "Operator"),
    ("line", "Line"),
];
const FIGURES: &str = "GPU,Memory,At Peak (MiB),Never Freed (MiB),Max (MiB),Allocations";
/// With more places than this, only the fullest have a remark.
const MOST_REMARKS: usize = 8;

pub const DEFINITION: Definition = Definition::new(
    "cuda_memory_sum",
    "CUDA Memory Summary",
    Source::Cuda,
    start,
)
.taking(&[KEYS[0].0, KEYS[1].0, KEYS[2].0, KEYS[3].0, KEYS[4].0, TOTAL, IN_USE])
.lacking("allocations. If the program makes any, record with --cuda-memory-usage=true, or with torch.profiler's profile_memory=True.")
.summing(Kinds::CUDA_CALLS.and(Kinds::MEMORY))
.about("Who held each GPU's memory at its peak, by library, range and line, and what was never freed.");

/// It only looks for clues in the reading that it shares, since it must also see what the filter leaves out.
#[derive(Clone)]
struct MemorySum {
    clues: Clues,
    /// By [`KEYS`].
    shown: [bool; KEYS.len()],
    at_most_in_use: bool,
}

fn start(arguments: &[String]) -> Box<dyn Report> {
    let has = |wanted| arguments.iter().any(|argument| argument == wanted);
    let chosen = KEYS.map(|(argument, _)| has(argument));
    let shown = if chosen.contains(&true) || has(TOTAL) { chosen } else { [true; KEYS.len()] };
    Box::new(MemorySum { clues: Clues::default(), shown, at_most_in_use: has(IN_USE) })
}

/// A process, by its number in the trace and its pid, and what else is shown of a holder.
type Key = (Option<(u32, u32)>, Label);

impl MemorySum {
    fn key_of(&self, trace: &Trace, holder: &Holder) -> Key {
        fn kept<T: Default>(value: T, is_shown: bool) -> T {
            if is_shown { value } else { T::default() }
        }
        let [has_process, has_library, has_range, has_operator, has_line] = self.shown;
        let (image, Label { part, origin }) = (trace.image(holder.image), holder.label);
        let part = match (has_library, has_range, part) {
            (true, true, _) | (false, true, Part::UnrecordedTensors) => part,
            (true, false, _) => holder.label.by_library().part,
            (false, true, Part::EarlierBlocks | Part::EarlierTensors) => Part::EarlierBlocks,
            (false, _, _) => Part::Blocks,
        };
        let origin = Origin {
            owner: kept(origin.owner, has_library),
            range: kept(origin.range, has_range),
            operator: kept(origin.operator, has_operator),
            line: kept(origin.line, has_line),
        };
        (has_process.then_some((image.process, image.pid)), Label { part, origin })
    }

    fn moment_of(&self, account: &Account) -> Moment {
        if self.at_most_in_use { account.peak_in_use } else { account.peak }
    }

    fn remarks(&self, trace: &Trace, usage: &Usage) -> Vec<String> {
        let mut accounts: Vec<&Account> = usage.accounts.iter().collect();
        if accounts.len() > MOST_REMARKS {
            accounts.sort_by_key(|account| std::cmp::Reverse(account.peak.bytes));
        }
        let remark = |account: &Account| {
            let (place, moment) = (&account.place, self.moment_of(account));
            let capacity =
                place.capacity(trace).map_or(String::new(), |bytes| format!(" of {}", size(bytes)));
            let (held, time) = (size(moment.bytes), duration(moment.time.0));
            if self.at_most_in_use {
                let in_use = size(moment.in_use);
                format!(
                    "{}: the most in use is {in_use}, at {time}, when {held}{capacity} is held.",
                    place.title(trace)
                )
            } else {
                format!("{}: the peak is {held}{capacity}, at {time}.", place.title(trace))
            }
        };
        accounts.into_iter().take(MOST_REMARKS).map(remark).chain(usage.caveats(trace)).collect()
    }
}

impl Aggregator for MemorySum {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        self.clues.observe(trace, event);
    }

    fn merge(&mut self, other: Self) {
        self.clues.merge(other.clues);
    }

    fn table(self, trace: &Trace) -> Table<'_> {
        let may_have_any = self.clues.are_any() || trace.filter.is_some() && trace.has_any(Kinds::MEMORY);
        let usage = if may_have_any { Usage::read(trace, trace.filter.as_ref()) } else { Usage::default() };
        let mut rows = Vec::new();
        for account in &usage.accounts {
            let groups = account.tally(self.moment_of(account), |holder| self.key_of(trace, holder));
            rows.extend(groups.into_iter().map(|group| (account.place.gpu, account.place.kind, group)));
        }
        let shown = self.shown;
        let cells =
            move |&(gpu, kind, ((process, label), figures)): &(Option<GpuId>, Kind, (Key, Figures))| {
                let Figures { held, most, never_freed, allocations } = figures;
                let mut cells = vec![gpu.map(|GpuId(gpu)| Cell::id(gpu)).into(), kind.name().into()];
                cells.extend(
                    [held, never_freed, most].map(|bytes| Cell::Decimal(bytes as f64 / MIB as f64, 3)),
                );
                cells.push(allocations.into());
                cells.extend(process.map(|(_, pid)| Cell::id(pid)));
                let texts =
                    [Label::library, Label::range, Label::operator, Label::line].into_iter().zip(&shown[1..]);
                cells.extend(
                    texts.filter(|(_, is_shown)| **is_shown).map(|(text, _)| text(label, trace).into()),
                );
                cells
            };
        let keys = KEYS.iter().zip(shown).filter(|(_, is_shown)| *is_shown).map(|((_, column), _)| *column);
        let columns: Vec<&str> = [FIGURES].into_iter().chain(keys).collect();
        Table::new(&columns.join(","), Rows::of(rows, cells)).remarking(self.remarks(trace, &usage))
    }
}
