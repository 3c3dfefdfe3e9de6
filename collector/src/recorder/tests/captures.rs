//! What windows and dumps hold, and what the hooks are told meanwhile.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use cutrace_ffi::wire::kept::KeptRange;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{CudaCall, CudaRequest, Kind, Labelled, to_fields};
use cutrace_ffi::wire::window::gate;

use super::harness::*;
use crate::diagnostics;
use crate::options::{Condition, Flight, Options, RangeName, Trigger};

/// A flight recorder with a trigger for a range `step` of over 50 ticks.
fn flight() -> Options {
    let condition = Condition::Range(RangeName { name: "step".into(), domain: "default".into() });
    let triggers = vec![Trigger { condition, limit: Duration::from_nanos(50) }];
    let flight = Flight {
        span: Duration::from_secs(3600),
        most_bytes: 1 << 20,
        triggers,
        interval: Duration::ZERO,
        most_dumps: 1,
    };
    Options { flight: Some(flight), ..nvtx_only() }
}

fn launch(thread: &Thread, ticks: u64) {
    let call = CudaCall { duration: 5, request: CudaRequest::Launch as u64, ..CudaCall::default() };
    thread.record(Kind::DriverCall, ticks, to_fields(&call));
}

#[test]
fn the_gate_is_open_only_while_a_window_is_open_or_expected() {
    let mut bench = Bench::new(nvtx_only());
    let gate = &bench.control.gate;
    assert_eq!(gate.load(Relaxed), gate::IDLE);
    bench.recorder.expect_window(true);
    assert_eq!(gate.load(Relaxed), 0);
    let id = bench.open(None);
    assert_eq!(gate.load(Relaxed), 0);
    bench.recorder.close(id, "a test".into());
    assert_eq!(gate.load(Relaxed), gate::IDLE);
    bench.recorder.stop();
    assert_eq!(gate.load(Relaxed), gate::IDLE | gate::ENDED | gate::DRAINED);
}

#[test]
fn a_window_starts_with_the_labels_and_ranges_that_still_hold() {
    let mut bench = Bench::new(nvtx_only());
    let thread = bench.attach().thread(7);
    let (open, ended) = (thread.name(0, "open"), thread.name(1, "ended"));
    for (text, ticks) in [("old name", 10), ("main", 20)] {
        thread.record(Kind::Label, ticks, &[thread.name(2, text), 0, Labelled::OsThread as u64, 7]);
    }
    thread.mark("too early", 30);
    thread.push(open, 0, 40);
    thread.push(ended, 1, 50);
    thread.pop(1, 60);
    thread.start_range(open, 1, 70);
    thread.start_range(ended, 2, 80);
    thread.record(Kind::RangeEnd, 90, &[2]);

    let id = bench.open(Some("a test"));
    thread.pop(0, 100);
    assert_eq!(
        bench.close_and_finish(id).records,
        ["7 Label main 20", "7 RangeStart open 70", "7 Push open 40", "7 Pop 100"]
    );
    assert_eq!(Vec::from_iter(bench.recorder.ranges_seen()), ["ended", "open"]);
}

#[test]
fn a_thread_that_sleeps_through_a_window_has_its_open_range_in_it() {
    let mut bench = Bench::new(nvtx_only());
    let thread = bench.attach().thread(7);
    thread.header().kept[0].store(KeptRange::new(thread.name(0, "asleep") as u16, 0, 0).0, Relaxed);
    thread.header().kept_count.store(1, Release);
    for _ in 0..2 {
        let id = bench.open(Some("a test"));
        assert_eq!(bench.close_and_finish(id).records, ["7 Push asleep 0"]);
    }
}

#[test]
fn each_window_has_its_own_events_and_stores_their_names_again() {
    let mut bench = Bench::new(nvtx_only());
    let thread = bench.attach().thread(7);
    let name = thread.name(0, "tick");
    let first = bench.open(Some("a test"));
    thread.record(Kind::Mark, 100, &[name]);
    bench.recorder.close(first, "a test".into());
    let second = bench.open(Some("a test"));
    thread.record(Kind::Mark, 200, &[name]);
    assert_eq!(bench.close_and_finish(second).records, ["7 Mark tick 200"]);
    assert_eq!(bench.finish(first).records, ["7 Mark tick 100"]);
}

#[test]
fn a_closed_window_takes_gpu_work_until_all_that_it_launched_has_been_read() {
    let mut bench = Bench::new(nvtx_only());
    let program = bench.attach();
    let (main, harvester) = (program.thread(7), program.thread(8));
    harvester.notice(NoticeKind::EventTimingStarted, 0, "", 10);
    let id = bench.open(Some("a test"));
    launch(&main, 100);
    assert_eq!(bench.recorder.captures_awaiting_gpu(), []);
    bench.recorder.close(id, "a test".into());

    harvester.notice(NoticeKind::GpuWorkRead, 0, "", 104);
    bench.recorder.drain();
    assert_eq!(bench.recorder.captures_awaiting_gpu(), [id]);
    main.mark("too late", 200);
    harvester.record(Kind::GpuWork, 150, &[harvester.name(0, "kernel")]);
    harvester.notice(NoticeKind::GpuWorkRead, 0, "", 105);
    bench.recorder.drain();
    assert_eq!(bench.recorder.captures_awaiting_gpu(), []);
    assert_eq!(bench.finish(id).records, ["7 DriverCall 100", "8 GpuWork kernel 150"]);
}

#[test]
fn gpu_work_that_never_came_is_logged() {
    let mut bench = Bench::new(nvtx_only());
    let thread = bench.attach().thread(7);
    let id = bench.open(Some("a test"));
    thread.notice(NoticeKind::EventTimingStarted, 0, "", 10);
    launch(&thread, 100);
    bench.recorder.close(id, "a test".into());
    bench.recorder.log_late_gpu_work(id, Duration::from_secs(3));
    assert_eq!(bench.finish(id).codes(), ["event-timing-started", "gpu-work-after-window", "none-in-window"]);
}

#[test]
fn a_dump_holds_what_came_before_it_and_until_it_closes() {
    let mut bench = Bench::new(flight());
    let thread = bench.attach().thread(7);
    thread.mark("before", 100);
    bench.recorder.drain();
    bench.recorder.flush_if_due(0, true);
    let id = bench.recorder.open_dump(bench.output(), "it hung".into(), bench.recorder.now()).unwrap();
    thread.mark("during", 200);

    let trace = bench.close_and_finish(id);
    assert_eq!(trace.records, ["7 Mark before 100", "7 Mark during 200"]);
    assert_eq!(trace.codes(), ["dump-cause"]);
    assert!(trace.summary.ends_with(", because it hung\n"), "{}", trace.summary);
    assert_eq!(bench.control.gate.load(Relaxed), 0);
}

#[test]
fn a_slow_range_raises_an_alarm_whether_it_has_ended_or_not() {
    let mut bench = Bench::new(flight());
    let thread = bench.attach().thread(7);
    let step = thread.name(0, "step");
    for (start, end) in [(100, 150), (200, 251)] {
        thread.push(step, 0, start);
        thread.pop(0, end);
    }
    thread.push(step, 0, 300);
    bench.recorder.drain();
    let alarms = bench.recorder.take_alarms(351);
    assert_eq!(
        Vec::from_iter(alarms.iter().map(|alarm| (alarm.ticks, alarm.incident.is_ongoing()))),
        [(250, false), (350, true)]
    );

    thread.pop(0, 400);
    bench.recorder.drain();
    assert!(bench.recorder.take_alarms(400).is_empty());
    assert!(!alarms[1].incident.is_ongoing());
}

#[test]
fn a_requested_flush_is_acknowledged_once_it_is_written() {
    let mut bench = Bench::new(nvtx_only());
    bench.recorder.flush_if_due(4, false);
    bench.recorder.wait_until_written();
    assert_eq!(bench.control.flushes_done.load(Relaxed), 4);
}

#[test]
fn a_window_that_never_opened_says_only_why() {
    let mut bench = Bench::new(nvtx_only());
    let id = bench.open(Some("nothing"));
    bench.recorder.mark_empty(id, diagnostics::windows::delay_never_passed(Duration::from_secs(5)));
    let trace = bench.stop_and_finish(id);
    assert_eq!(trace.codes(), ["window-never-opened", "nothing-captured"]);
    assert_eq!(
        trace.summary,
        "cutrace: wrote report1.cutrace, which holds only a log\n\
         cutrace: Nothing was captured: the session ended before the delay of 5 s had passed. Shorten --delay.\n"
    );
}

#[test]
fn a_summary_shows_five_warnings_and_counts_the_rest() {
    let mut bench = Bench::new(nvtx_only());
    let id = bench.open(None);
    for pid in 1..=7 {
        bench.recorder.log(diagnostics::other_version(pid));
    }
    let summary = bench.stop_and_finish(id).summary;
    assert_eq!(
        summary.lines().skip(6).collect::<Vec<_>>(),
        ["cutrace: `cutrace info` shows 2 more warnings."]
    );
}

#[test]
fn a_trace_that_was_deleted_is_written_again() {
    let mut bench = Bench::new(nvtx_only());
    let id = bench.open(None);
    bench.attach().thread(7).mark("kept", 100);
    std::fs::remove_file(bench.recorder.output(id).path()).unwrap();
    let trace = bench.stop_and_finish(id);
    assert_eq!(trace.records, ["7 Mark kept 100"]);
    assert!(
        trace.summary.ends_with("the trace was deleted while it was recorded, and has been written again\n")
    );
}
