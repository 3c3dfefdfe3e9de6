//! `analyze` and `info` on programs that hang. The GPU and MPI are simulated.
//!
//! Each test watches the live trace until that shows what it needs, so none depends on the speed of the machine.

use cutrace_model::{Detail, Trace};
use serde_json::Value;

use crate::support::gpu::{TIMINGS, cuda_guest, gpu_sandbox};
use crate::support::live::Dialogue;
use crate::support::python::{place, script};
use crate::support::*;

const FILE: &str = "report1.cutrace";

/// Returns once the program says that it is about to be stuck.
fn start(sandbox: &Sandbox, options: &str, program: &[&str]) -> Dialogue {
    let options = format!("--session-new {} {options}", sandbox.session_name());
    let mut program = Dialogue::start(sandbox.traced(Way::Profile, &options, program));
    assert_eq!(program.hear(), "ready");
    program
}

fn start_scene(sandbox: &Sandbox, options: &str, scene: &str) -> Dialogue {
    let guest = cuda_guest("hangs.c");
    start(sandbox, options, &[guest.as_str()].into_iter().chain(scene.split(' ')).collect::<Vec<_>>())
}

/// `profile` passes the signal on.
fn terminate(program: Dialogue) -> Ran {
    // SAFETY: the child has not been reaped, so the pid is still its own.
    assert_eq!(unsafe { libc::kill(program.pid() as i32, libc::SIGTERM) }, 0);
    program.end()
}

/// The first finding, if that is a hang.
fn hang_in(sandbox: &Sandbox, file: &str) -> Option<Value> {
    let diagnosis: Value =
        serde_json::from_str(&sandbox.cutrace(&["analyze", "-f", "json", file]).stdout).ok()?;
    Some(diagnosis["findings"][0].clone()).filter(|first| first["kind"] == "hang")
}

#[track_caller]
fn wait_slowly_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_until(what, || {
        std::thread::sleep(std::time::Duration::from_millis(250));
        condition()
    });
}

/// Ends the program once its live trace shows a hang. Returns the finding of the finished trace, as JSON.
#[track_caller]
fn hang_when_terminated(sandbox: &Sandbox, program: Dialogue) -> String {
    wait_slowly_until("the live trace shows a hang", || hang_in(sandbox, FILE).is_some());
    terminate(program);
    hang_in(sandbox, FILE).expect("the finished trace has the hang too").to_string()
}

/// The name and the holder of each call that never returned.
fn unfinished_calls(trace: &Trace) -> Vec<(String, u32)> {
    let mut calls = Vec::new();
    trace.for_each_event(|event| {
        if let Detail::OsCall(call) = event.detail
            && event.end.is_none()
        {
            calls.push((trace.names.get(call.name).into(), call.holder));
        }
    });
    calls.sort();
    calls
}

#[test]
fn a_deadlock_is_found_while_it_lasts_and_its_calls_are_in_the_finished_trace_once() {
    let sandbox = Sandbox::new().with("RANK", "3");
    let program = start_scene(&sandbox, "", "deadlock");
    let is_deadlocked = |hang: Value| hang["title"].as_str().unwrap().contains("a cycle of locks");
    wait_slowly_until("the live trace shows the cycle", || {
        hang_in(&sandbox, FILE).is_some_and(is_deadlocked)
    });
    let (live, info) =
        (unfinished_calls(&sandbox.so_far().unwrap()), sandbox.cutrace(&["info", FILE]).stdout);
    let table = info.split_once("In progress where the trace ends").unwrap().1;
    let row = table.lines().find(|line| line.contains("loader")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[2..5], ["3", "loader", "pthread_mutex_lock"]);

    let ran = terminate(program);
    let run = Recorded::new(sandbox, ran);
    assert_eq!((live.len(), unfinished_calls(&run.trace())), (3, live));
    assert!(is_deadlocked(run.finding("hang")));
}

#[test]
fn a_capture_that_opens_on_a_deadlock_shows_it_while_it_is_still_open() {
    let (sandbox, guest) = (Sandbox::new(), cuda_guest("hangs.c"));
    let launch =
        sandbox.command(&[CUTRACE, "launch", "--session-new", &sandbox.session_name(), &guest, "deadlock"]);
    let mut program = Dialogue::start(launch);
    assert_eq!(program.hear(), "ready");
    sandbox.control("start").succeeded();
    let is_deadlocked = |hang: Value| hang["title"].as_str().unwrap().contains("a cycle of locks");
    wait_slowly_until("the live trace shows the cycle", || {
        hang_in(&sandbox, FILE).is_some_and(is_deadlocked)
    });
    assert_eq!(unfinished_calls(&sandbox.so_far().unwrap()).len(), 3);
    terminate(program);
}

#[test]
fn a_noted_call_that_has_returned_is_not_in_progress_in_any_prefix_of_the_trace() {
    let sandbox = Sandbox::new();
    let mut program = start_scene(&sandbox, "", "reader");
    wait_slowly_until("the read is noted", || {
        sandbox.so_far().is_some_and(|trace| !unfinished_calls(&trace).is_empty())
    });
    assert_eq!(program.ask("go on"), "ready");
    program.end().succeeded();

    let (bytes, prefix) = (std::fs::read(sandbox.path(FILE)).unwrap(), sandbox.path("prefix.cutrace"));
    let (mut first_read, mut states) = (None, Vec::new());
    for end in (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\xfbBLK")) {
        std::fs::write(&prefix, &bytes[..end]).unwrap();
        let (trace, mut have_returned) = (Trace::open(&prefix).unwrap(), Vec::new());
        trace.for_each_event(|event| {
            let is_a_read = event.call_name().is_some_and(|name| trace.names.get(name) == "read");
            // Each prefix converts times with the clock's samples that it has.
            if is_a_read && first_read.get_or_insert(event.start).0.abs_diff(event.start.0) < 500_000_000 {
                have_returned.push(event.end.is_some());
            }
        });
        states.push(have_returned);
    }
    states.dedup();
    assert_eq!(states, [vec![], vec![false], vec![true]]);
}

#[test]
fn a_wait_that_a_signal_ends_is_a_hang_though_the_program_then_exits_with_0() {
    let sandbox = Sandbox::new();
    let program = start_scene(&sandbox, "", "interruptible");
    assert_contains(&hang_when_terminated(&sandbox, program), "ended only as the program was stopped");
    assert_eq!(sandbox.so_far().unwrap().wait_status, Some(0));
}

#[test]
fn a_thread_that_spins_in_a_step_is_named_with_its_function() {
    skip_without!(PerfEvents);
    let sandbox = Sandbox::new();
    let program = start_scene(&sandbox, "--sample=cpu", "spin");
    assert_contains(
        &hang_when_terminated(&sandbox, program),
        "running without progress, inside `step`. In `spin",
    );
}

#[test]
fn a_kernel_that_never_ends_is_named_whatever_times_it_and_however_the_host_waits() {
    let scenes = [(TIMINGS[0], "kernel stream"), (TIMINGS[1], "kernel copy")].map(|(timing, scene)| {
        let sandbox = gpu_sandbox();
        (start_scene(&sandbox, timing, scene), sandbox)
    });
    for (program, sandbox) in scenes {
        assert_contains(
            &hang_when_terminated(&sandbox, program),
            "The only work that is not known to have ended is `wait_for_flag`",
        );
    }
}

#[test]
fn a_server_that_is_idle_with_its_pool_has_no_hang() {
    let sandbox = Sandbox::new();
    let program = start_scene(&sandbox, "", "idle_server");
    let idle_from = sandbox.so_far().unwrap().duration;
    wait_slowly_until("it has been idle for 6 s", || {
        sandbox.so_far().unwrap().duration.since(idle_from) > 6_000_000_000
    });
    let ran = terminate(program);
    let run = Recorded::new(sandbox, ran);
    assert_eq!(unfinished_calls(&run.trace()).len(), 3);
    assert!(!run.read("analyze").stdout.contains("a hang"));
}

/// Records two ranks, each by itself. Their merged traces must have this in a hang's title, both live and finished.
#[track_caller]
fn assert_merged_ranks_hang(new_sandbox: fn() -> Sandbox, options: &str, program: &[&str], wanted: &str) {
    let ranks = ["0", "1"].map(|rank| new_sandbox().with("RANK", rank));
    let programs = ranks.each_ref().map(|rank| start(rank, options, program));
    let (sandbox, files) = (Sandbox::new(), ranks.each_ref().map(|rank| rank.path(FILE)));
    let has_the_hang = || {
        let [first, second] = files.each_ref().map(|file| file.to_str().unwrap());
        sandbox.cutrace(&["merge", "-f", "true", first, second]).succeeded();
        hang_in(&sandbox, "merged.cutrace")
            .is_some_and(|hang| hang["title"].as_str().unwrap().contains(wanted))
    };
    wait_slowly_until("the merged live traces show the hang", has_the_hang);
    for program in programs {
        terminate(program);
    }
    assert!(has_the_hang(), "{}", sandbox.cutrace(&["analyze", "merged.cutrace"]).stdout);
}

#[test]
fn the_merged_traces_of_ranks_show_which_never_came_to_a_collective_or_called_another() {
    let source = Guest::new("libraries/hung_ranks.c");
    let mpi = source.clone().flags(&["-DLIBRARY"]).library("libmpi.so.12").build();
    let guest = source.linked_to(&mpi).build();
    for (fault, wanted) in [("absent", "A hang: rank 1 "), ("other", "in different collectives")] {
        assert_merged_ranks_hang(Sandbox::new, "-t osrt,mpi", &[&guest, fault], wanted);
    }
}

#[test]
fn a_kernel_of_nccl_that_never_ends_is_a_wait_for_the_rank_that_launched_none() {
    let wanted = "waits for it in `ncclDevKernel_AllReduce`";
    assert_merged_ranks_hang(gpu_sandbox, "", &[&cuda_guest("hangs.c"), "two_ranks"], wanted);
}

/// The scene `deadlock` of hangs.c. The live trace is a copy that was made while it was recorded.
#[test]
fn the_holders_and_the_calls_in_progress_of_format_1_are_read_and_reach_every_output() {
    for name in ["format-1-deadlock", "format-1-deadlock-live"] {
        let run = Recorded::fixture(name);
        let held = "SELECT count(*), count(DISTINCT cutraceObject), count(DISTINCT cutraceHolderTid) FROM CUTRACE_UNFINISHED_CALLS";
        assert_eq!(run.query(held), ["3|2|2"], "{name}");
        let finding = run.finding("hang");
        assert_contains(finding["title"].as_str().unwrap(), "deadlocked in a cycle of locks");
        assert_eq!(hang_in(&run.sandbox, "report1.sqlite").unwrap()["title"], finding["title"]);
        run.read("report");
        let page = std::fs::read_to_string(run.sandbox.path("report1.html")).unwrap();
        for output in [page, run.read("analyze").stdout, run.read("analyze -f csv").stdout] {
            assert_contains(&output, "A hang: ");
        }
    }
}

#[test]
fn a_python_thread_that_hangs_has_its_line_however_the_capture_ends() {
    let guest = script("hung_thread.py");
    let (python, line) = (build::dependency("python/bin/python"), place(&guest, "# shard"));
    let ways = [("", "stop", FILE), ("--flight-recorder 60s", "dump", "report1.1.cutrace"), ("", "", FILE)];
    let runs = ways.map(|(options, command, file)| {
        let sandbox = Sandbox::new();
        (start(&sandbox, &format!("--python {options}"), &[&python, &guest]), sandbox, command, file)
    });
    std::thread::sleep(std::time::Duration::from_secs(3));
    for (program, sandbox, command, file) in runs {
        if !command.is_empty() {
            sandbox.control(command).succeeded();
        }
        terminate(program);
        let diagnosis = sandbox.cutrace(&["analyze", "-f", "json", file]).succeeded().stdout;
        assert_contains(&diagnosis, &format!("Your code: `wait_for_shard ({line})` < `<module>"));
    }
}

/// python/hung_rank.py under torchrun with `--python`, on PyTorch 2.8 and the CPU. SIGINT ended it.
#[test]
fn a_stored_job_of_pytorch_has_the_rank_that_hangs_with_its_line_and_the_one_that_waits() {
    let finding = hang_in(&Recorded::fixture("hung-rank").sandbox, FILE).unwrap();
    let title = finding["title"].as_str().unwrap();
    assert!(
        title.starts_with("A hang: rank 1 ") && title.ends_with("waits for it in `gloo:all_reduce`"),
        "{title}"
    );
    assert_contains(finding["evidence"][0].as_str().unwrap(), "`wait_for_shard (/opt/job/hung_rank.py:10)`");
}
