//! Perfetto's own engine finds in our export what our model holds. The export crate tests each rule of the layout.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_model::{Detail, Event, Flat, Operation, Style};

use crate::support::gpu::{cuda_guest, gpu_sandbox};
use crate::support::live::puppet;
use crate::support::perfetto::Perfetto;
use crate::support::*;

fn sorted(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<String> = rows.into_iter().collect();
    rows.sort();
    rows
}

#[track_caller]
fn assert_same(found: Vec<String>, wanted: Vec<String>) {
    assert!(!wanted.is_empty());
    assert_eq!(found.iter().zip(&wanted).find(|(found, wanted)| found != wanted), None);
    assert_eq!(found.len(), wanted.len());
}

fn category(event: &Event) -> Option<&'static str> {
    Some(match event.detail {
        Detail::Range(..) => "range",
        Detail::Mark(_) => "mark",
        Detail::OsCall(_) => "os_call",
        Detail::ApiCall(_) => "cuda_call",
        Detail::Overhead(_) => "overhead",
        Detail::Flat(Flat::DriverOverhead(_)) => "driver_overhead",
        Detail::GpuWork(work) => match work.operation {
            Operation::Kernel(_) => "kernel",
            Operation::Copy(_) => "copy",
            Operation::Memset { .. } => "memset",
            Operation::Graph => "graph",
            Operation::CommandBuffer { .. } => "command_buffer",
        },
        _ => return None,
    })
}

/// Every slice, depth, arrow and projection, of a trace whose events all finished.
fn compare_with_the_model(run: &Recorded) -> Perfetto {
    let (trace, mut perfetto, mut events) = (run.trace(), Perfetto::open(run, ""), Vec::new());
    trace.for_each_event(|event| events.extend(category(event).map(|_| *event)));
    let length = |event: &Event| event.end.map_or(0, |end| end.since(event.start));
    let slice = |event: &Event| format!("{}|{}|{}", category(event).unwrap(), event.start.0, length(event));
    assert_same(
        perfetto.query("SELECT category, ts, dur FROM slice WHERE category NOT IN ('log', 'range_on_gpu', 'thread_state', 'thread_usage', 'cpu_rival', 'backtrace')"),
        sorted(events.iter().map(slice)),
    );

    let mut by_thread = BTreeMap::<u32, Vec<&Event>>::new();
    for event in &events {
        if !matches!(event.detail, Detail::GpuWork(_) | Detail::Range(_, Style::StartEnd { .. })) {
            by_thread.entry(trace.thread(event.thread).tid).or_default().push(event);
        }
    }
    let (mut nested, mut named) = (Vec::new(), Vec::new());
    for (tid, mut events) in by_thread {
        events.sort_by_key(|event| (event.start, Reverse(event.end)));
        let mut ends = Vec::new();
        for event in events {
            ends.retain(|&end| end > event.start);
            nested.push(format!("{tid}|{}|{}|{}", event.start.0, length(event), ends.len()));
            if let Detail::Range(range, _) = event.detail {
                named.push(format!("{}|{}", event.start.0, trace.names.get(range.name)));
            }
            ends.extend(event.end);
        }
    }
    let on_threads = "FROM slice JOIN thread_track ON thread_track.id = track_id JOIN thread USING (utid)";
    assert_same(perfetto.query(&format!("SELECT tid, ts, dur, depth {on_threads}")), sorted(nested));
    assert_same(
        perfetto.query(&format!("SELECT ts, slice.name {on_threads} WHERE category = 'range'")),
        sorted(named),
    );

    let works = || events.iter().filter_map(|event| Some((event, event.gpu_work()?)));
    assert_same(
        perfetto.query(
            "SELECT ts, track.name FROM slice JOIN track ON track.id = track_id
            WHERE category IN ('kernel', 'copy', 'memset', 'graph') AND depth = 0",
        ),
        sorted(
            works()
                .map(|(event, work)| format!("{}|GPU {} stream {}", event.start.0, work.gpu.0, work.stream)),
        ),
    );
    let arrows = works()
        .filter_map(|(event, work)| Some(format!("cuda_call|{}|{}", work.launch?.start.0, slice(event))));
    assert_same(
        perfetto.query(
            "SELECT call.category, call.ts, work.category, work.ts, work.dur
            FROM flow JOIN slice call ON call.id = slice_out JOIN slice work ON work.id = slice_in",
        ),
        sorted(arrows),
    );
    perfetto
}

fn compare_projections(run: &Recorded, perfetto: &mut Perfetto) {
    let projected = run.report("nvtx_gpu_proj_trace").into_iter().map(|row| {
        [&row["Name"][1..], &row["Projected Start (ns)"], &row["Projected Duration (ns)"]].join("|")
    });
    assert_same(
        perfetto.query("SELECT name, ts, dur FROM slice WHERE category = 'range_on_gpu'"),
        sorted(projected),
    );
}

#[test]
fn a_simulated_run_has_the_slices_depths_and_arrows_of_the_model() {
    skip_without!(PythonClients);
    let run = gpu_sandbox().record(Way::Profile, "--osrt-threshold 0", &[cuda_guest("every_report.c")]);
    compare_projections(&run, &mut compare_with_the_model(&run));
}

#[test]
fn a_real_two_gpu_run_has_the_slices_depths_and_arrows_of_the_model() {
    skip_without!(PythonClients);
    let Some(sample) = sample() else { return };
    let run = Recorded::copy_of(&sample);
    compare_projections(&run, &mut compare_with_the_model(&run));
}

#[test]
fn work_has_its_arguments_and_memory_its_counters() {
    skip_without!(PythonClients);
    let run = gpu_sandbox().record_scene("--cuda-memory-usage=true", "everything");
    let mut perfetto = compare_with_the_model(&run);
    assert_eq!(
        perfetto.query(
            "SELECT name, extract_arg(arg_set_id, 'debug.grid'), extract_arg(arg_set_id, 'debug.range'),
            extract_arg(arg_set_id, 'debug.dynamic_shared_bytes') FROM slice WHERE name GLOB '*scale*'"
        ),
        ["void ns::scale<float>(float*, int)|40, 2, 3|inner|128"]
    );
    assert_eq!(
        perfetto.query(
            "SELECT name, cast(value AS int) FROM counter JOIN counter_track ON counter_track.id = track_id"
        ),
        [
            "GPU 0 device memory|0",
            "GPU 0 device memory|3000",
            "GPU 1 device memory|4000",
            "Host pinned memory|2000"
        ]
    );
}

#[test]
fn names_unfinished_events_approximate_times_our_waits_and_damage_are_visible() {
    skip_without!(PythonClients);
    let script = "name driver, gpu, launch 100 2, sync, profiler-stop, push never-popped, crash";
    let run =
        gpu_sandbox().with("RANK", "3").try_record(Way::Profile, "--gpu-timing=events", &puppet(script));
    let path = run.sandbox.path("report1.cutrace");
    let bytes = std::fs::read(&path).unwrap();
    std::fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    let mut perfetto = Perfetto::open(&run, "");
    assert_eq!(
        perfetto.query("SELECT name FROM slice WHERE name GLOB 'never-popped*'"),
        ["never-popped (unfinished)"]
    );
    assert_eq!(perfetto.query("SELECT name FROM process WHERE name IS NOT NULL"), ["rank 3: puppet"]);
    assert_eq!(perfetto.query("SELECT name FROM thread WHERE name = 'driver'").len(), 1);
    assert_contains(
        &perfetto.query("SELECT name FROM track WHERE name GLOB 'GPU 0 stream*'")[0],
        "(approximate)",
    );
    assert!(
        !perfetto
            .query("SELECT name FROM slice WHERE category = 'overhead' AND name GLOB 'cutrace: *'")
            .is_empty()
    );
    let missing = "SELECT slice.name FROM slice JOIN track ON track.id = track_id WHERE track.name GLOB '*what is missing'";
    assert_contains(&perfetto.query(missing)[0], "cut short");
}

#[test]
fn a_window_shows_its_cut_ranges_and_a_filter_leaves_the_rest_out() {
    skip_without!(PythonClients);
    let run = Recorded::fixture("format-1-window");
    let counts = "SELECT name, count(*) FROM slice WHERE category IN ('range', 'kernel') GROUP BY 1";
    assert_eq!(
        Perfetto::open(&run, "").query(counts),
        ["mission (cut)|1", "plan (cut)|1", "recent|300", "tick|4"]
    );
    assert_eq!(Perfetto::open(&run, "--filter-nvtx recent/7").query(counts), ["recent|1"]);
}

#[test]
fn a_large_export_is_compressed_and_has_every_slice_too() {
    skip_without!(PythonClients);
    let sandbox = Sandbox::new().with_lossless_floods();
    let run =
        sandbox.record(Way::Profile, "-t nvtx,osrt --osrt-threshold 0", &[&guest("many_events.c"), "3500"]);
    let mut perfetto = Perfetto::open(&run, "");
    assert_eq!(perfetto.query("SELECT count(*) FROM slice WHERE category = 'range'"), ["140000"]);
    let calls = run.query("SELECT count(*) FROM OSRT_API");
    assert_eq!(perfetto.query("SELECT count(*) FROM slice WHERE category = 'os_call'"), calls);
    let exported = std::fs::read(run.sandbox.path("report1.pftrace")).unwrap();
    let (mut rest, mut last) = (&exported[..], &exported[..]);
    while let Some(mut after_tag) = rest.get(1..) {
        let len = cutrace_format::columns::take_varint(&mut after_tag).unwrap();
        (last, rest) = after_tag.split_at(len as usize);
    }
    assert_eq!(
        cutrace_format::columns::take_varint(&mut last),
        Some(50 << 3 | 2),
        "the field `compressed_packets`"
    );
}
