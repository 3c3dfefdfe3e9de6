//! Every reader's memory grows in step with its input. These tests count the bytes that their own thread allocates.

use std::io;

use allocation_counter::measure;
use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::diff::Diff;
use cutrace_analysis::overview::Overview;
use cutrace_analysis::reports::{self, REPORTS, Request};
use cutrace_analysis::rules::RULES;
use cutrace_analysis::table::{Format, Layout};
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{Annotation, Detail, Filter, FilterSpec, Nanos, RangeSpec, Style, Trace, TraceBuilder};

use super::readers::Database;
use super::traces::{leave_open, one_process};
use crate::{ExportType, html};

type Reader = (&'static str, Box<dyn Fn(&Trace)>);

fn readers() -> Vec<Reader> {
    let mut all: Vec<Reader> = Vec::new();
    for definition in REPORTS.iter().chain(RULES) {
        let write = |trace: &Trace| {
            let table = &reports::run_on_threads(trace, &[Request::plain(definition)], 1)[0];
            Layout::new(Format::Column).write(table, &mut io::sink()).unwrap();
        };
        all.push((definition.name, Box::new(write)));
    }
    for export_type in [ExportType::Perfetto, ExportType::Jsonlines, ExportType::Pprof] {
        let write =
            move |trace: &Trace| export_type.stream(trace, &std::env::temp_dir(), io::sink()).unwrap();
        all.push((export_type.extension(), Box::new(write)));
    }
    let others: [(_, fn(&Trace)); 6] = [
        ("sqlite", |trace| drop(Database::of(trace))),
        ("info", |trace| drop(Overview::of(trace))),
        ("analyze", |trace| drop(Diagnosis::of_trace(trace, None, u64::MAX, &Default::default()))),
        ("diff", |trace| drop(Diff::of([&Timeline::read(trace, None); 2], None))),
        ("report", |trace| {
            drop(html::page("", None, &Timeline::read(trace, None), &html::tables(trace), None).unwrap())
        }),
        ("a filter that finds nothing", |trace| {
            let range = Some(RangeSpec { text: "missing".into(), index: None });
            Filter::new(trace, &FilterSpec { range, ..FilterSpec::default() }).unwrap_err();
        }),
    ];
    all.extend(others.map(|(name, read)| (name, Box::new(read) as _)));
    all
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Overlapping,
    Nested,
    NeverPopped,
}

/// Each step opens a range that lasts to the end, and launches a kernel.
fn open_ranges(shape: Shape, steps: i64, name_of: impl Fn(i64) -> String) -> Trace {
    const STEP: i64 = 1_000_000;
    let (mut builder, main) = one_process();
    for step in 0..steps {
        let (start, name) = (step * STEP, name_of(step));
        if shape == Shape::Overlapping {
            let annotation = Annotation { name: builder.name(&name), ..Annotation::default() };
            let style = Style::StartEnd { id: step as u64, end_thread: Some(main) };
            builder.event(main, start..steps * STEP + step, Detail::Range(annotation, style));
        } else {
            builder.range(main, &name, start..steps * STEP + steps - step);
        }
        if shape == Shape::NeverPopped {
            leave_open(&mut builder);
        }
        let call = builder.cuda_call(main, "cuLaunchKernel", start + STEP / 2..start + STEP / 2 + 10);
        builder.kernel(call, "gemm", start + STEP / 2 + 20..start + STEP / 2 + 30 + step);
    }
    let mut trace = builder.build();
    // Allocations are counted only on the test's own thread.
    trace.reading_threads = 1;
    trace
}

/// Twice the steps may allocate a little over twice the bytes. A square would take four times.
fn assert_in_step(shape: Shape, name_of: fn(i64) -> String) {
    let traces = [600, 1200].map(|steps| open_ranges(shape, steps, name_of));
    for (reader, read) in readers() {
        let [fewer, more] = traces.each_ref().map(|trace| measure(|| read(trace)).bytes_total);
        assert!(10 * more < 26 * fewer, "{reader} allocates {fewer} bytes, and then {more}");
    }
}

#[test]
fn twice_the_overlapping_ranges_take_twice_the_memory() {
    assert_in_step(Shape::Overlapping, |_| "request".into());
}

#[test]
fn twice_the_nesting_takes_twice_the_memory_even_if_every_level_has_its_own_name() {
    assert_in_step(Shape::Nested, |step| format!("level {step} of many"));
}

#[test]
fn twice_the_pushes_that_are_never_popped_take_twice_the_memory() {
    assert_in_step(Shape::NeverPopped, |_| "level".into());
}

#[test]
fn twice_the_ranks_of_a_hung_job_take_twice_the_memory() {
    let hung_job = |ranks: u32| {
        let mut builder = TraceBuilder::new();
        for rank in 0..ranks {
            let main = builder.process("train", 100 + rank);
            builder.process_of(main).rank = Some(rank);
            if rank % 2 == 0 {
                builder.os_call(main, "sem_wait", "", 0..0);
            } else {
                builder.library_call(main, "MPI_Barrier", 0, 0..0);
            }
            leave_open(&mut builder);
        }
        builder.metadata.duration = Nanos(60_000_000_000);
        builder.build()
    };
    let [fewer, more] = [600, 1200].map(hung_job).map(|trace| {
        let analyze = || Diagnosis::of_trace(&trace, None, u64::MAX, &Default::default());
        measure(|| assert_eq!(analyze().findings[0].kind, "hang")).bytes_total
    });
    assert!(10 * more < 26 * fewer, "{fewer} bytes, and then {more}");
}

#[test]
fn a_row_for_each_range_with_each_kernel_is_made_only_as_it_is_written() {
    const COUNT: i64 = 300;
    let (mut builder, main) = one_process();
    for step in 0..COUNT {
        builder.range(main, &format!("level {step}"), step..20 * COUNT - step);
        let call = builder.cuda_call(main, "cuLaunchKernel", COUNT + step..COUNT + step + 1);
        builder.kernel(call, &format!("kernel {step}"), 0..step);
    }
    let definition = REPORTS.iter().find(|report| report.name == "nvtx_kern_sum").unwrap();
    let (trace, mut rows) = (builder.build(), 0);
    let peak = measure(|| rows = reports::run(&trace, &[Request::plain(definition)])[0].rows.iter().count())
        .bytes_max;
    assert_eq!(rows as i64, COUNT * COUNT);
    assert!(peak < 8 * rows as u64, "{peak}");
}

#[test]
fn no_reader_holds_all_the_long_names() {
    const MB: u64 = 1_000_000;
    let (mut trace, padding) = (None, "x".repeat(15_990));
    let built = measure(|| trace = Some(open_ranges(Shape::Nested, 600, |step| format!("{padding}{step}."))));
    assert!(built.bytes_current < 10 * MB as i64, "{built:?}");
    let trace = trace.unwrap();
    for (reader, read) in readers().into_iter().filter(|reader| reader.0 != "report") {
        let used = measure(|| read(&trace));
        assert!(used.bytes_max < 8 * MB && used.bytes_current < MB as i64, "{reader}: {used:?}");
    }
}

/// The page carries whole names until it is full, so its bound is a few times its own size.
#[test]
fn the_report_holds_no_more_of_the_long_names_than_fill_its_page() {
    let (_, report) = readers().into_iter().find(|reader| reader.0 == "report").unwrap();
    let padding = "x".repeat(15_990);
    // These names take 32 MB.
    let trace = open_ranges(Shape::Nested, 2000, |step| format!("{padding}{step}."));
    let used = measure(|| report(&trace));
    assert!(used.bytes_max < 24_000_000 && used.bytes_current < 1_000_000, "{used:?}");
}

#[test]
fn however_deep_the_nesting_an_imported_launch_is_inside_the_last_range_that_was_pushed() {
    let name_of = |step| format!("level {step}");
    for shape in [Shape::Nested, Shape::NeverPopped] {
        let database = Database::of(&open_ranges(shape, 300, name_of));
        let (trace, mut ranges) = (database.import(), Vec::new());
        trace.for_each_event(|event| ranges.extend(event.gpu_work().and_then(|work| work.launch?.range)));
        assert!(ranges.iter().map(|&name| trace.names.text(name)).eq((0..300).map(name_of)), "{shape:?}");
    }
}

#[test]
fn twice_the_frames_take_twice_the_memory_even_under_labels_that_never_close() {
    const FRAME: i64 = 10_000_000;
    let traces = [600, 1200].map(|count| {
        let (mut builder, main) = one_process();
        // Every fourth present is missing, which makes a stutter.
        for start in (0..count).filter(|frame| frame % 4 != 0).map(|frame| frame * FRAME) {
            let submit = builder.vulkan_call(main, "vkQueueSubmit", start..start + 10);
            builder.command_buffer(submit, "scene", start + 20..start + FRAME / 2);
            builder.span(submit, cutrace_model::SpanKind::Label, "open", start + 20..count * FRAME);
            builder.vulkan_call(main, "vkQueuePresentKHR", start + 10..start + FRAME);
        }
        builder.build()
    });
    for (reader, read) in readers() {
        let [fewer, more] = traces.each_ref().map(|trace| measure(|| read(trace)).bytes_total);
        assert!(10 * more < 26 * fewer, "{reader} allocates {fewer} bytes, and then {more}");
    }
}
