//! What the report's timeline holds. The end-to-end tests check what a browser makes of it.

use allocation_counter::measure;
use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::steps::Steps;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{
    Annotation, Cut, Detail, FIRST_QUEUE, Filter, FilterSpec, Labelled, MemoryKind, Nanos, Operation,
    RangeSpec, SpanKind, Style, ThreadId, Trace, TraceBuilder,
};

use super::timeline_data::{Bar, TimelineData};
use super::traces::{label, leave_open, one_process};
use crate::html::{self, Room, TimelineSection};

const US: i64 = 1000;
const MS: i64 = 1_000_000;

fn page_of(trace: &Trace, spec: Option<FilterSpec>) -> String {
    let filter = spec.map(|spec| Filter::new(trace, &spec).unwrap());
    html::page("trace", None, &Timeline::read(trace, filter.as_ref()), &html::tables(trace), None).unwrap()
}

fn data_of(builder: TraceBuilder) -> TimelineData {
    TimelineData::of_page(&page_of(&builder.build(), None))
}

/// The timeline in so much room, and its remarks.
fn fitted(trace: &Trace, room: Room) -> (TimelineData, String) {
    let timeline = Timeline::read(trace, None);
    let steps = Steps::find(&timeline);
    let diagnosis = Diagnosis::of(&timeline, steps.as_ref(), &[]);
    let section = TimelineSection::new(&timeline, steps.as_ref(), &diagnosis, room).unwrap();
    assert!(section.data.len() <= room.bytes.div_ceil(3) * 4, "{}", section.data.len());
    (TimelineData::of(&section.data), section.remarks.join(" "))
}

fn room_for(events: usize) -> Room {
    Room { events, ..Room::default() }
}

fn times(bars: &[&Bar]) -> Vec<(i64, i64)> {
    bars.iter().map(|bar| (bar.start, bar.end)).collect()
}

/// The GPU computes for 10 ms, idles for 20 while the thread sleeps, and communicates for 10.
fn add_a_nap(builder: &mut TraceBuilder, thread: ThreadId, device: u32) {
    builder.range(thread, "epoch 1", 0..40 * MS);
    builder.range(thread, "load", 10 * MS..30 * MS);
    let call = builder.cuda_call(thread, "cuLaunchKernel", 0..0);
    builder.kernel(call, "_Z4gemmv", 0..10 * MS).device = device;
    builder.os_call(thread, "usleep", "", 10 * MS..30 * MS);
    let call = builder.cuda_call(thread, "cuLaunchKernel", 30 * MS..30 * MS);
    builder.kernel(call, "ncclDevKernel_AllReduce", 30 * MS..40 * MS).device = device;
}

#[test]
fn it_has_a_gpus_work_why_it_idled_a_threads_calls_and_ranges_and_the_critical_path() {
    let (mut builder, main) = one_process();
    add_a_nap(&mut builder, main, 0);
    let data = data_of(builder);
    assert_eq!(
        data.headings(),
        [
            "Run (critical path)",
            "GPU 0 (driven by process 100 (app) · Test GPU)",
            "app 100 (drives GPU 0 · in process 100 (app))"
        ]
    );
    assert_eq!(
        [data.rows("GPU 0"), data.rows("app 100")].concat(),
        [
            "stream 7: gemm() (compute) 0..10, ncclDevKernel_AllReduce (communication) 30..40",
            "idle, and why: sleeping: usleep (sleep) 10..30",
            "calls: cuLaunchKernel (launching) 0..0, usleep (sleep) 10..30, cuLaunchKernel (launching) 30..30",
            "ranges: epoch 1 (range) 0..40",
            "ranges: load (range) 10..30",
        ]
    );
    assert_eq!(data.named("sleeping: usleep")[0].origin.as_deref(), Some("app 100"));
    let path = data.bars.iter().filter(|bar| bar.track == "critical path");
    assert_eq!(
        Vec::from_iter(path.map(|bar| (&bar.name[..], bar.origin.as_deref().unwrap(), bar.start / MS))),
        [("epoch", "app 100", 0), ("usleep", "app 100", 10), ("ncclDevKernel_AllReduce", "GPU 0", 30)]
    );
}

#[test]
fn a_long_kernel_on_another_stream_neither_cuts_nor_hides_any() {
    let (mut builder, main) = one_process();
    let call = builder.cuda_call(main, "cuLaunchKernel", 0..1);
    builder.kernel(call, "ncclDevKernel_AllReduce", MS..11 * MS).stream = 20;
    let short: Vec<(i64, i64)> =
        (0..14).map(|at| (2 * MS + at * 100 * US, 2 * MS + at * 100 * US + 50 * US)).collect();
    for &(start, end) in &short {
        builder.kernel(call, "add", start..end);
    }
    builder.kernel(call, "attention", 3998 * US..11_868 * US);
    let data = data_of(builder);
    assert_eq!(times(&data.named("add")), short);
    assert_eq!(times(&data.named("attention")), [(3998 * US, 11_868 * US)]);
    assert_eq!(data.rows("GPU 0")[1], "stream 20: ncclDevKernel_AllReduce (communication) 1..11");
}

#[test]
fn work_that_overlaps_in_one_stream_takes_further_lanes() {
    let (mut builder, main) = one_process();
    let call = builder.cuda_call(main, "cuGraphLaunch", 0..0);
    for (name, start, end) in [("a", 0, 5), ("b", 4, 9), ("c", 4, 6), ("d", 8, 12)] {
        builder.kernel(call, name, start * MS..end * MS);
    }
    assert_eq!(
        data_of(builder).rows("GPU 0"),
        [
            "stream 7: a (compute) 0..5, d (compute) 8..12",
            "stream 7: b (compute) 4..9",
            "stream 7: c (compute) 4..6"
        ]
    );
}

#[test]
fn processes_that_share_a_gpu_have_their_own_streams_and_very_many_streams_share_a_track() {
    let (mut builder, main) = one_process();
    let other = builder.process("other", 200);
    let call = builder.cuda_call(other, "cuLaunchKernel", 0..0);
    builder.kernel(call, "theirs", 0..MS);
    let call = builder.cuda_call(main, "cuLaunchKernel", 0..0);
    for stream in 0..70 {
        builder.kernel(call, "ours", 0..(2 + stream) * MS).stream = stream as u64;
    }
    let data = data_of(builder);
    assert_eq!(data.headings()[1], "GPU 0 (driven by process 100 (app), process 200 (other) · Test GPU)");
    let ours = data.named("ours");
    assert_eq!(
        (&data.named("theirs")[0].track[..], &ours[7].track[..]),
        ("stream 7, pid 200", "stream 7, pid 100")
    );
    assert_eq!((ours.len(), &ours[63].track[..], ours[63].end), (70, "other streams", 71 * MS));
    assert_eq!(ours[63].properties.last().unwrap(), "Stream: 69");
}

#[test]
fn each_queue_has_a_track_on_which_passes_lie_under_their_command_buffer_and_frames_have_a_row() {
    let ((mut builder, main), mut now) = (one_process(), 0);
    label(&mut builder, main, Labelled::Queue, FIRST_QUEUE + 1, "uploads");
    for frame in 0..20 {
        let slow = if frame == 5 { 30 * MS } else { 0 };
        let submit = builder.vulkan_call(main, "vkQueueSubmit", now..now + MS);
        builder.span(submit, SpanKind::RenderPass, "main", now + MS..now + 8 * MS + slow);
        builder.command_buffer(submit, "scene", now + MS..now + 8 * MS + slow);
        builder.command_buffer(submit, "upload", now + 2 * MS..now + 4 * MS).stream = FIRST_QUEUE + 1;
        builder.vulkan_call(main, "vkQueuePresentKHR", now + MS..now + 9 * MS + slow);
        now += 9 * MS + slow;
    }
    let data = data_of(builder);
    let firsts: Vec<String> =
        data.rows("GPU 0").iter().map(|row| row.split(", ").next().unwrap().into()).collect();
    assert_eq!(
        firsts[..3],
        [
            "queue 0: scene (compute) 1..8",
            "queue 0: main (pass) 1..8",
            "queue 1: uploads: upload (compute) 2..4"
        ]
    );
    assert!(
        data.rows("Run")[0].contains("frame 4 (step) 36..45, frame 5 (slow_step) 45..84, frame 6 (step)")
    );
}

#[test]
fn work_has_its_shape_and_leads_to_its_launch_which_has_its_stacks_and_lies_in_its_operator() {
    let (mut builder, main) = one_process();
    let shapes = r#"{"shapes":[[8,16],[],[]],"types":["float","Scalar",""],"values":["","2",""]}"#;
    let (fields, domain) = (builder.name(shapes), builder.name("PyTorch"));
    *builder.range(main, "", 0..MS) = Annotation {
        name: builder.name("aten::mul, op_id = 7"),
        domain,
        fields: [fields, Default::default()],
        ..Annotation::default()
    };
    let call = builder.cuda_call(main, "cudaLaunchKernel_v7000", 100..900);
    let work = builder.kernel(call, "scale", 429 * MS..430 * MS);
    let Operation::Kernel(kernel) = &mut work.operation else { unreachable!() };
    (kernel.grid, kernel.registers, kernel.dynamic_shared_bytes) = ([2048, 2, 1], 40, 4096);
    let name = builder.name("cuLaunchKernel");
    let stack = builder.stack("[python]", &["forward (net.py:12)", "main (train.py:3)"]);
    builder.event(main, 200..800, Detail::PythonStack { stack, call: name });
    let stack = builder.stack("/bin/app", &["launch", "main"]);
    builder.event(main, 200..800, Detail::Backtrace { stack, call: name });
    let call = builder.cuda_call(main, "cudaMemcpyAsync", 900..950);
    builder.copy(call, [MemoryKind::Pageable, MemoryKind::Device], 1 << 20, 430 * MS..431 * MS);

    let data = data_of(builder);
    let [kernel, copy, operator] =
        ["scale", "[CUDA memcpy Host-to-Device]", "aten::mul, op_id = 7"].map(|name| data.named(name)[0]);
    assert_eq!(
        kernel.properties,
        [
            "Grid: 2,048 × 2 × 1",
            "Block: 32 × 1 × 1",
            "Registers: 40 for each thread",
            "Shared memory: 0 static + 4,096 dynamic bytes"
        ]
    );
    assert_eq!(copy.properties, ["Bytes: 1,048,576", "Memory: Pageable to Device"]);
    let [launch, copying] = [kernel, copy].map(|work| &data.bars[work.launch.unwrap()]);
    assert_eq!((&launch.name[..], launch.start, launch.end), ("cudaLaunchKernel", 100, 900));
    assert_eq!(launch.stacks, [["forward (net.py:12)", "main (train.py:3)"], ["launch (app)", "main (app)"]]);
    assert_eq!((&copying.name[..], copying.stacks.concat().len()), ("cudaMemcpyAsync", 0));
    assert_eq!((&operator.brief[..], &operator.colour[..]), ("aten::mul", "operator"));
    assert_eq!(operator.properties, ["Inputs: float[8, 16], Scalar 2"]);
}

#[test]
fn kernels_keep_their_whole_names_and_their_bars_say_how_they_differ() {
    let (mut builder, main) = one_process();
    let name = |functor| {
        format!(
            "void at::native::vectorized_elementwise_kernel<4, {}, at::native::{functor}>(int)",
            "Pad<int>, ".repeat(20)
        )
    };
    let call = builder.cuda_call(main, "cuLaunchKernel", 0..0);
    builder.kernel(call, &name("AddFunctor"), 0..MS);
    builder.kernel(call, &name("GeluFunctor"), MS..2 * MS);
    let data = data_of(builder);
    for (functor, word) in [("AddFunctor", "Add"), ("GeluFunctor", "Gelu")] {
        let brief = &data.named(&name(functor))[0].brief;
        assert!(brief.contains(word) && brief.chars().count() <= 48, "{brief}");
    }
}

#[test]
fn nested_calls_marks_and_ranges_that_do_not_nest_are_all_there() {
    let (mut builder, main) = one_process();
    builder.cuda_call(main, "cuCtxSynchronize", 0..9 * MS);
    builder.os_call(main, "read", "/data/a", 2 * MS..3 * MS);
    let (annotation, other) = (
        Annotation { name: builder.name("request"), ..Annotation::default() },
        builder.thread(main, "worker", 101),
    );
    for (id, time) in [(1, 0..5 * MS), (2, 3 * MS..8 * MS)] {
        builder.event(main, time, Detail::Range(annotation, Style::StartEnd { id, end_thread: Some(other) }));
    }
    builder.instant(main, 4 * MS, Detail::Mark(annotation));
    assert_eq!(
        data_of(builder).rows("app 100"),
        [
            "calls: cuCtxSynchronize (synchronisation) 0..9",
            "calls: read /data/a (file) 2..3",
            "start/end ranges: request (range) 0..5",
            "start/end ranges: request (range) 3..8",
            "marks: request (range) 4..4"
        ]
    );
}

#[test]
fn an_event_whose_start_or_end_is_not_known_is_flagged() {
    let (mut builder, main) = one_process();
    builder.range(main, "early", 0..MS);
    builder.last().cut = Cut { at_start: true, at_end: false };
    builder.range(main, "late", 8 * MS..9 * MS);
    builder.last().cut = Cut { at_start: false, at_end: true };
    builder.os_call(main, "sem_wait", "", 5 * MS..5 * MS);
    leave_open(&mut builder);
    builder.range(main, "lost", 2 * MS..2 * MS);
    builder.last().end = None;
    let data = data_of(builder);
    let bars = ["early", "late", "sem_wait", "lost"].map(|name| data.named(name)[0]);
    assert_eq!(bars.map(|bar| (bar.flags, bar.end / MS)), [(1, 1), (2, 9), (4, 9), (8, 2)]);
}

/// A kernel runs from 429 to 431 ms, while its thread is in a call of 428 ms. Another runs long after.
fn far_ahead() -> Trace {
    let (mut builder, main) = one_process();
    builder.range(main, "unrelated", 0..US);
    builder.range(main, "forward", MS..2 * MS);
    let call = builder.cuda_call(main, "cuLaunchKernel", MS..MS + 5 * US);
    builder.kernel(call, "gemm", 429 * MS..431 * MS);
    builder.cuda_call(main, "cuStreamSynchronize", 3 * MS..431 * MS);
    let call = builder.cuda_call(main, "cuLaunchKernel", 500 * MS..501 * MS);
    builder.kernel(call, "later", 501 * MS..502 * MS);
    builder.build()
}

fn during(start: i64, end: i64) -> Option<FilterSpec> {
    Some(FilterSpec { time: Some((Some(Nanos(start)), Some(Nanos(end)))), ..FilterSpec::default() })
}

#[test]
fn under_a_filter_of_time_events_keep_their_times_and_work_keeps_its_launch() {
    let page = page_of(&far_ahead(), during(430 * MS, 430 * MS + 100 * US));
    let data = TimelineData::of_page(&page);
    assert_eq!(data.rows("GPU 0"), ["stream 7: gemm (compute) 429..431"]);
    assert_eq!(
        data.rows("app 100"),
        [
            "calls: cuLaunchKernel (launching) 1..1, cuStreamSynchronize (synchronisation) 3..431",
            "ranges: forward (range) 1..2"
        ]
    );
    assert_eq!(data.bars[data.named("gemm")[0].launch.unwrap()].start, MS);
    assert!(page.contains("Events that cross an edge of the chosen time") && data.json["isPart"] == true);
}

#[test]
fn idle_time_that_a_filter_cuts_is_flagged() {
    let data = TimelineData::of_page(&page_of(&far_ahead(), during(430 * MS, 450 * MS)));
    let idle = data.bars.iter().filter(|bar| bar.track == "idle, and why");
    assert_eq!(Vec::from_iter(idle.map(|bar| (bar.start / MS, bar.end / MS, bar.flags))), [(431, 450, 2)]);
}

#[test]
fn under_a_filter_of_ranges_events_keep_their_times_too() {
    let (mut builder, main) = one_process();
    let waiter = builder.thread(main, "waiter", 101);
    builder.cuda_call(waiter, "cuStreamSynchronize", 0..428 * MS);
    builder.range(main, "probe", 200 * MS..200 * MS + 100 * US);
    let range = Some(RangeSpec { text: "probe".into(), index: None });
    let data = TimelineData::of_page(&page_of(
        &builder.build(),
        Some(FilterSpec { range, ..FilterSpec::default() }),
    ));
    assert_eq!([&data.json["start"], &data.json["end"]], [200 * MS, 200 * MS + 100 * US]);
    assert_eq!(times(&data.named("cuStreamSynchronize")), [(0, 428 * MS)]);
}

#[test]
fn work_of_a_process_that_is_filtered_out_says_that_its_launch_is() {
    let (mut builder, main) = one_process();
    for (thread, name) in [(builder.process("other", 200), "theirs"), (main, "ours")] {
        let call = builder.cuda_call(thread, "cuLaunchKernel", 0..1);
        builder.kernel(call, name, 1..MS);
    }
    let spec = FilterSpec { processes: vec!["app".into()], ..FilterSpec::default() };
    let data = TimelineData::of_page(&page_of(&builder.build(), Some(spec)));
    let works = ["ours", "theirs"].map(|name| data.named(name)[0]);
    assert_eq!(works.map(|work| (work.launch.is_some(), work.flags)), [(true, 0), (false, 16)]);
}

#[test]
fn a_findings_link_names_its_gpu_and_the_thread_that_kept_it_waiting() {
    let mut builder = TraceBuilder::new();
    for rank in 0..8 {
        let main = builder.process("train", 100 + rank);
        let launcher = builder.thread(main, "launcher", 200 + rank);
        if rank == 5 {
            add_a_nap(&mut builder, launcher, rank);
        } else {
            let call = builder.cuda_call(launcher, "cuLaunchKernel", 0..0);
            builder.kernel(call, "gemm", 0..40 * MS).device = rank;
        }
    }
    let page = page_of(&builder.build(), None);
    assert!(page.contains(r##"href="#at=10000000,30000000;rows=gpu5,thread11""##));
    let groups = TimelineData::of_page(&page).json["groups"].as_array().unwrap().clone();
    let [gpu, thread] = ["gpu5", "thread11"].map(|id| groups.iter().find(|group| group["id"] == id).unwrap());
    assert_eq!([&gpu["title"], &thread["title"]], ["GPU 5", "launcher 205"]);
    assert!(groups[1..].iter().all(|group| group["isFolded"] == true));
}

#[test]
fn all_times_of_a_trace_that_starts_late_count_from_its_start() {
    const LATE: i64 = 60_000 * MS;
    let (mut builder, main) = one_process();
    for start in [LATE, LATE + 30 * MS] {
        let call = builder.cuda_call(main, "cuLaunchKernel", start..start);
        builder.kernel(call, "gemm", start..start + 10 * MS);
    }
    builder.os_call(main, "usleep", "", LATE + 10 * MS..LATE + 30 * MS);
    builder.metadata.start = Nanos(LATE);
    let page = page_of(&builder.build().counted_from_start(), None);
    for words in [
        "took 20.0 ms, at 10.0 ms.",
        "#at=10000000,30000000",
        "which is at 60.000000000 s in the file",
        "<dt>Times count from</dt><dd>60.000 s in the file",
    ] {
        assert!(page.contains(words), "{words}");
    }
    assert_eq!(times(&TimelineData::of_page(&page).named("gemm")), [(0, 10 * MS), (30 * MS, 40 * MS)]);
}

/// In each millisecond an operator launches a kernel of 900 to 989 µs, but for one kernel that is tiny.
fn crowded(count: i64) -> TraceBuilder {
    let (mut builder, main) = one_process();
    for at in 0..count {
        builder.range(main, "aten::mm", at * MS..at * MS + 3 * US);
        let call = builder.cuda_call(main, "cuLaunchKernel", at * MS + US..at * MS + 2 * US);
        let (name, length) =
            if at == count - 9 { ("needle", US) } else { ("gemm", (900 + at * 37 % 90) * US) };
        builder.kernel(call, name, at * MS + 5 * US..at * MS + 5 * US + length);
    }
    builder
}

#[test]
fn what_has_no_room_is_counted_by_name_and_exact_work_keeps_its_launch_and_its_operator() {
    let (data, remarks) = fitted(&crowded(2000).build(), room_for(900));
    let exact = data.named("gemm");
    assert!((100..=300).contains(&exact.len()), "{}", exact.len());
    assert_eq!(exact.len() as u64 + data.count_joined("stream 7", |name, _| name == "gemm"), 1999);
    assert_eq!(
        data.count_joined("stream 7", |name, _| name == "needle") + data.named("needle").len() as u64,
        1
    );
    let operators = data.named("aten::mm");
    for kernel in exact {
        assert_eq!(data.bars[kernel.launch.unwrap()].start, kernel.start - 4 * US);
        assert!(operators.iter().any(|operator| operator.start == kernel.start - 5 * US));
    }
    let joined = data.bars.iter().filter(|bar| bar.lane.is_none() && bar.track == "stream 7");
    assert!(
        joined.clone().all(|bar| bar.flags == 32) && joined.flat_map(|bar| [bar.start, bar.end]).is_sorted()
    );
    assert!(
        remarks.contains(" of 6,000 events are shown by themselves") && remarks.contains("`--filter-time`"),
        "{remarks}"
    );
}

#[test]
fn short_events_stay_exact_around_a_finding() {
    let (mut builder, main) = one_process();
    for start in (0..4000).map(|at| at * 100 * US + if at < 2000 { 0 } else { 30 * MS }) {
        let call = builder.cuda_call(main, "cuLaunchKernel", start..start + US);
        builder.kernel(call, "gemm", start + US..start + 100 * US);
    }
    builder.os_call(main, "usleep", "", 200 * MS..230 * MS);
    let (data, _) = fitted(&builder.build(), room_for(1500));
    let exact = data.named("gemm");
    let is_near = |kernel: &&&Bar| (170 * MS..260 * MS).contains(&kernel.start);
    assert!(exact.iter().filter(is_near).count() == 600 && exact.len() < 750, "{}", exact.len());
}

#[test]
fn where_even_the_names_have_no_room_the_count_of_those_that_are_partial_is_kept() {
    let (mut builder, main) = one_process();
    for at in 0..3000 {
        let name = if at < 2000 { format!("request {at}") } else { format!("{at}th") };
        builder.range(main, &name, at * MS..(at + 1) * MS);
    }
    let (data, _) = fitted(&builder.build(), room_for(600));
    let count = |is_wanted: fn(&str, bool) -> bool| data.count_joined("ranges", is_wanted);
    let exact = data.bars.iter().filter(|bar| bar.track == "ranges" && bar.lane.is_some()).count() as u64;
    assert_eq!(exact + count(|_, _| true), 3000);
    assert!(count(|name, is_partial| name == "request…" && is_partial) > 1000);
    assert!(count(|name, is_partial| name == "(names left out)" && is_partial) > 500);
    assert_eq!(count(|name, is_partial| !is_partial && (name.ends_with('…') || name.starts_with('('))), 0);
}

#[test]
fn threads_that_have_no_room_are_counted_together_and_launchers_come_first() {
    let (mut builder, main) = one_process();
    for tid in 101..114 {
        let thread = builder.thread(main, "worker", tid);
        builder.range(thread, "work", 0..MS);
        if tid == 113 {
            let call = builder.cuda_call(thread, "cuLaunchKernel", 0..1);
            builder.kernel(call, "gemm", 1..MS);
        }
    }
    let (data, remarks) = fitted(&builder.build(), room_for(900));
    let threads: Vec<&str> = data.named("work").iter().map(|bar| &bar.group[..]).collect();
    assert_eq!(threads, ["worker 113", "worker 101", "worker 102"]);
    assert_eq!(data.count_joined("events", |name, _| name == "work"), 10);
    assert!(remarks.contains("Only 3 of 14 threads have rows of their own."), "{remarks}");
}

#[test]
fn a_timeline_whose_names_do_not_compress_is_made_coarser_until_it_fits() {
    let (mut builder, main) = one_process();
    for at in 0..2000_i64 {
        let noise =
            |part: i64| format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&(8 * at + part).to_le_bytes()));
        builder.range(main, &String::from_iter((0..8).map(noise)), at * MS..(at + 1) * MS);
    }
    let (data, _) = fitted(&builder.build(), Room { bytes: 30_000, ..Room::default() });
    let exact = data.bars.iter().filter(|bar| bar.track == "ranges" && bar.lane.is_some()).count() as u64;
    assert!(exact > 100, "{exact}");
    assert_eq!(exact + data.count_joined("ranges", |_, _| true), 2000);
}

#[test]
fn past_its_room_the_timeline_of_many_more_ranges_takes_no_more_memory() {
    let peak = |count: i64| {
        let (mut builder, main) = one_process();
        for at in 0..count {
            builder.range(main, "request", at * MS..at * MS + 1 + at % 1000);
        }
        let trace = builder.build();
        let timeline = Timeline::read(&trace, None);
        let diagnosis = Diagnosis::of(&timeline, None, &[]);
        measure(|| drop(TimelineSection::new(&timeline, None, &diagnosis, room_for(1000)).unwrap())).bytes_max
    };
    let [fewer, more] = [4000, 32_000].map(peak);
    assert!(4 * more < 5 * fewer, "{fewer} bytes, and then {more}");
}

#[test]
fn the_legend_has_the_colours_that_are_used() {
    let (mut builder, main) = one_process();
    add_a_nap(&mut builder, main, 0);
    let page = page_of(&builder.build(), None);
    let legend = page.split_once(r#"aria-label="Colours">"#).unwrap().1.split_once("</ul>").unwrap().0;
    let words: Vec<&str> = legend.split("</i>").skip(1).map(|rest| rest.split_once('<').unwrap().0).collect();
    assert_eq!(words, ["compute", "communication", "ranges", "sleeping", "launching", "host code"]);
}
