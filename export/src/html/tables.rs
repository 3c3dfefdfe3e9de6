//! Which tables the report has, and how each is arranged.

use super::sheet::{Column, Sheet, Value};
use cutrace_analysis::call_tree::{CallTree, Scope};
use cutrace_analysis::diagnosis::{Collectives, CriticalPath, Rank};
use cutrace_analysis::diff::{self, Diff};
use cutrace_analysis::flops::FlopSums;
use cutrace_analysis::hardware::Hardware;
use cutrace_analysis::reports::{self, REPORTS, Request};
use cutrace_analysis::steps::Steps;
use cutrace_analysis::table::{Cell, Table};
use cutrace_analysis::timeline::Timeline;
use cutrace_model::Trace;
use cutrace_text::printable;

const OF_THE_TABLE: &str = "Time (%) is a share of this table's total, not of the run.";
const OF_CODE: &str = "GPU is the work that it launched, and GPU Idle the time for which the GPU waited while it ran. \
                       Self leaves out the rows inside it.";

/// The reports on the page, each with its title and with what its figures mean.
const SHOWN: [(&str, &str, &str); 16] = [
    ("cuda_gpu_kern_sum", "Kernels", "Time (%) is a share of all kernels' time."),
    (
        "kernel_efficiency_sum",
        "Occupancy",
        "Time (%) is a share of this table's total. Occupancy (%) is the share of an SM's warps that the kernel can \
         fill, and Empty (%) that of the room for blocks which its grid leaves empty.",
    ),
    ("kernel_counter_sum", "Hardware counters", ""),
    ("cuda_memory_sum", "Memory", ""),
    ("cuda_gpu_mem_time_sum", "Copies and memsets", OF_THE_TABLE),
    ("vulkan_gpu_sum", "Vulkan on the GPU", "Time (%) is a share of the row's own kind."),
    (
        "nvtx_sum",
        "NVTX ranges",
        "Time (%) is a share of this table's total, in which nested ranges each count in full.",
    ),
    ("cuda_api_sum", "CUDA calls", OF_THE_TABLE),
    ("vulkan_api_sum", "Vulkan calls", OF_THE_TABLE),
    ("osrt_sum", "OS calls", OF_THE_TABLE),
    ("library_sum", "Library calls", OF_THE_TABLE),
    ("frame_sum", "Frames", OF_THE_TABLE),
    ("backtrace_sum", "Long calls, by caller", OF_THE_TABLE),
    (
        "cpu_sample_sum",
        "Hottest functions",
        "Each share is of all samples. Total counts what a function called too.",
    ),
    ("sched_sum", "Threads", ""),
    ("gpu_metric_sum", "GPU metrics", ""),
];

fn in_order(title: &'static str, command: &str, table: &Table) -> Sheet {
    Sheet::of_table(title, command, table, (0..table.columns.len()).collect())
}

/// `report` is what `cutrace stats -r` takes.
fn of_report(report: &str, title: &'static str, meaning: &str, table: &Table) -> Sheet {
    let place = |wanted: &str| table.columns.iter().position(|title| title == wanted);
    // A page starts with the name. A report ends with it, but for that of frames, whose later columns follow the thread.
    let name = place("Stutters").and(place("TID")).unwrap_or(table.columns.len() - 1);
    // An operator has a row for each shape.
    let mut order: Vec<usize> = [name].into_iter().chain(place("Shape")).collect();
    let rest = (0..table.columns.len()).filter(|&at| !order.contains(&at) && Some(at) != place("Style"));
    order.extend(Vec::from_iter(rest));
    let mut sheet = Sheet::of_table(title, &format!("cutrace stats -r {report}"), table, order);
    sheet.remarks.splice(..0, (!meaning.is_empty()).then(|| meaning.into()));
    sheet
}

pub fn of_ranks(ranks: &[Rank]) -> Sheet {
    in_order("Ranks", "cutrace analyze -f json", &Rank::table(ranks))
}

pub fn of_path(path: &CriticalPath) -> Sheet {
    let rows = path.parts.iter().map(|part| {
        let (most, share) = (part.largest.first(), 100.0 * part.time_ns as f64 / path.time_ns.max(1) as f64);
        let figures = [(part.time_ns / path.count as u64).into(), Cell::Decimal(share, 1)];
        let most = [
            most.map(|most| most.name.as_str()).into(),
            most.map(|most| most.time_ns / path.count as u64).into(),
        ];
        [part.label.into()].into_iter().chain(figures).chain(most).collect()
    });
    let table = Table::new("Part,Time (ns),Of the path (%),Largest,Its time (ns)", rows.collect());
    in_order("Critical path", "cutrace analyze -f json", &table.remarking(path.remarks()))
}

pub fn of_collectives(collectives: &Collectives) -> Sheet {
    in_order("Collectives", "cutrace analyze -f json", &collectives.table().remarking(collectives.remarks()))
}

pub fn of_changes(diff: &Diff) -> Sheet {
    let row = |change: &diff::Change| {
        let numbers = [
            change.change_ns as f64,
            change.change_percent.unwrap_or(f64::MAX),
            change.a_ns as f64,
            change.b_ns as f64,
            change.b_count,
        ];
        let [verdict, figures @ .., kind, name] = change.cells();
        let verdict =
            Value::Marked { text: verdict, class: if change.change_ns > 0 { "worse" } else { "better" } };
        let figures = figures.into_iter().zip(numbers).map(|(text, number)| Value::Figure { text, number });
        [Value::Text(printable(&name)), Value::Text(kind), verdict].into_iter().chain(figures).collect()
    };
    let titles = ["Name", "Kind", "Verdict", "Effect", "Change", "A", "B", "Count"];
    let columns = (0..).zip(titles).map(|(at, title)| Column { title: title.into(), is_number: at > 2 });
    Sheet::new("Changes", "cutrace diff -f json", columns.collect(), diff.changes.iter().map(row).collect())
}

/// These need the GPU's idle time, or the operator of each kernel, so they are made from the timeline.
pub fn of_code(timeline: &Timeline, steps: Option<&Steps>, flops: &FlopSums) -> Vec<Sheet> {
    let scopes = [
        (Scope::Operators, "operator_sum", "Operators"),
        (Scope::Modules, "module_sum", "Modules"),
        (Scope::PythonFunctions, "python_line_sum", "Python functions"),
    ];
    let sheets = scopes.map(|(scope, report, title)| {
        of_report(report, title, OF_CODE, &reports::code_sum(&CallTree::of(timeline, steps, scope), scope))
    });
    let meaning = "Time (%) is a share of all kernels' time. Peak (%) and Bandwidth (%) are shares of the GPU's peak rates.";
    let flops = of_report("flops_sum", "FLOPs", meaning, &flops.table());
    sheets.into_iter().chain([flops]).filter(|sheet| sheet.row_count > 0).collect()
}

pub struct Tables(Vec<Sheet>);

pub fn tables(trace: &Trace) -> Tables {
    tables_for(trace, &Hardware::default())
}

pub fn tables_for(trace: &Trace, hardware: &Hardware) -> Tables {
    let requests: Vec<Request> = SHOWN
        .iter()
        .flat_map(|(name, ..)| REPORTS.iter().find(|report| report.name == *name))
        .map(|report| Request {
            arguments: report
                .arguments
                .iter()
                .filter(|&&word| word == reports::STEM)
                .map(|&word| word.into())
                .collect(),
            hardware: hardware.clone(),
            ..Request::plain(report)
        })
        .collect();
    let all = reports::run(trace, &requests).into_iter().zip(&requests).zip(SHOWN);
    let sheets = all.map(|((table, request), (name, title, meaning))| {
        let report =
            request.arguments.iter().fold(name.to_owned(), |report, word| format!("{report}:{word}"));
        of_report(&report, title, meaning, &table)
    });
    Tables(sheets.filter(|sheet| sheet.row_count > 0).collect())
}

impl Tables {
    /// These and the tables of code, which follow that of kernels.
    pub(super) fn with<'a>(&'a self, code: &'a [Sheet]) -> Vec<&'a Sheet> {
        let (kernels, rest): (Vec<_>, Vec<_>) = self.0.iter().partition(|sheet| sheet.title == SHOWN[0].1);
        kernels.into_iter().chain(code).chain(rest).collect()
    }
}
