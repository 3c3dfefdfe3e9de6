//! The hardware counters of each kernel and shape.

use cutrace_model::{Detail, Event, Flat, GpuId, KernelCounter, Kinds, NameId, Operation, Source, Trace};
use cutrace_text::counted;
use hashbrown::HashMap;

use super::definition::Definition;
use super::report::{Aggregator, Report, merge_groups};
use crate::spelling::{Spelling, Synonyms};
use crate::table::{Cell, Rows, Table};

pub const DEFINITION: Definition =
    Definition::new("kernel_counter_sum", "Kernel Counter Summary", Source::Gpu, start)
        .by_default()
        .taking(&["base", "mangled"])
        .lacking(
            "hardware counters. --kernel-counters records them, and `cutrace info` says why if it could not.",
        )
        .about(
            "Each hardware counter, by kernel and shape. Recording them has not yet been proved on a GPU.",
        );

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    gpu: GpuId,
    kernel: NameId,
    blocks: u64,
    threads: u32,
    metric: NameId,
    unit: NameId,
    passes: u32,
}

#[derive(Clone, Copy)]
struct Values {
    count: u64,
    sum: f64,
    range: [f64; 2],
}

impl Values {
    fn add(&mut self, Self { count, sum, range: [least, most] }: Self) {
        self.count += count;
        self.sum += sum;
        self.range = [self.range[0].min(least), self.range[1].max(most)];
    }
}

#[derive(Clone)]
struct Counters {
    spelling: Spelling,
    alike: Synonyms,
    values: HashMap<Key, Values>,
    not_finite: u64,
    measured_kernels: u64,
}

fn start(arguments: &[String]) -> Box<dyn Report> {
    let spellings = [("mangled", Spelling::Mangled), ("base", Spelling::Base)];
    let chosen = spellings.into_iter().find(|(word, _)| arguments.iter().any(|argument| argument == word));
    Box::new(Counters {
        spelling: chosen.map_or(Spelling::Demangled, |(_, spelling)| spelling),
        alike: Synonyms::default(),
        values: HashMap::new(),
        not_finite: 0,
        measured_kernels: 0,
    })
}

impl Counters {
    fn add(&mut self, trace: &Trace, event: &Event, counter: KernelCounter) {
        let KernelCounter { kernel, metric, value, unit, device, blocks, threads, passes, .. } = counter;
        let value = value.get();
        if !value.is_finite() {
            self.not_finite += 1;
            return;
        }
        let gpu = trace.gpus.id_of(trace.thread(event.thread).image, device);
        let kernel = self.alike.first(trace, kernel, self.spelling);
        let one = Values { count: 1, sum: value, range: [value; 2] };
        let key = Key { gpu, kernel, blocks, threads, metric, unit, passes };
        self.values.entry(key).and_modify(|values| values.add(one)).or_insert(one);
    }

    fn remarks(&self, trace: &Trace) -> Vec<String> {
        let has_passes = |is_wanted: fn(u32) -> bool| self.values.keys().any(|key| is_wanted(key.passes));
        let is_nameless = |key: &Key| trace.names.text(key.kernel) == "__missing__";
        let remarks = [
            has_passes(|passes| passes > 0).then(|| {
                "Unproved: cutrace's recording of counters has not yet run on a GPU. `cutrace doctor --gpu` checks it on yours."
                    .into()
            }),
            has_passes(|passes| passes > 1).then(|| {
                "Where Passes is over 1, each measurement was gathered over that many successive launches of the kernel \
                 and shape. It is right only if they did the same work."
                    .into()
            }),
            (self.measured_kernels > 0).then(|| {
                format!("{} ran under counters, each alone on its GPU.", counted(self.measured_kernels, "kernel"))
            }),
            self.values.keys().any(is_nameless).then(|| {
                "torch.profiler gives the name __missing__ to every kernel whose name it lacks, so those rows may mix several."
                    .into()
            }),
            (self.not_finite > 0)
                .then(|| format!("Left out: {} that the GPU could not give.", counted(self.not_finite, "value"))),
        ];
        remarks.into_iter().flatten().collect()
    }
}

impl Aggregator for Counters {
    fn needs(&self, trace: &Trace) -> Kinds {
        if trace.may_have_kernel_counters() { Kinds::COUNTERS.and(Kinds::GPU_WORK) } else { Kinds::COUNTERS }
    }

    fn observe(&mut self, trace: &Trace, event: &Event) {
        if let Detail::Flat(Flat::KernelCounter(counter)) = event.detail {
            self.add(trace, event, counter);
        } else if let Some(Operation::Kernel(kernel)) = event.gpu_work().map(|work| &work.operation) {
            self.measured_kernels += u64::from(kernel.is_measured);
        }
    }

    fn merge(&mut self, other: Self) {
        merge_groups(&mut self.values, other.values, Values::add);
        self.not_finite += other.not_finite;
        self.measured_kernels += other.measured_kernels;
    }

    fn table(self, trace: &Trace) -> Table<'_> {
        let (remarks, spelling) = (self.remarks(trace), self.spelling);
        let text = |name| trace.names.text(name).into_owned();
        let mut all: Vec<(Key, Values)> = self.values.into_iter().collect();
        all.sort_by_cached_key(|&(key, _)| {
            let shape = (key.blocks, key.threads);
            (spelling.of(trace, key.kernel), key.gpu, shape, text(key.metric), key.passes, text(key.unit))
        });
        let row = move |&(key, Values { count, sum, range: [least, most] }): &(Key, Values)| {
            let if_known = |number: u64| Cell::from((number != 0).then_some(number));
            let mut row = vec![Cell::id(key.gpu.0), count.into()];
            row.extend([sum / count as f64, least, most].map(|value| Cell::Decimal(value, 2)));
            row.extend([text(key.unit), text(key.metric)].map(Cell::from));
            row.extend([key.passes.into(), key.blocks, key.threads.into()].map(if_known));
            row.push(spelling.of(trace, key.kernel).into());
            row
        };
        Table::new("GPU,Count,Mean,Min,Max,Unit,Metric,Passes,Blocks,Threads,Name", Rows::of(all, row))
            .remarking(remarks)
    }
}
