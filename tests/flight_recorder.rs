//! The last few seconds, and what makes them a file.

use std::time::{Duration, Instant};

use crate::support::gpu::{TIMINGS, gpu_sandbox};
use crate::support::live::{FrontEnd, puppet};
use crate::support::*;

fn await_dump(sandbox: &Sandbox, name: &str) -> Recorded {
    let path = sandbox.path(&format!("{name}.cutrace"));
    wait_until("there is a dump", || path.metadata().is_ok_and(|file| file.len() > 0));
    sandbox.recorded(name)
}

/// Returns false if the dump came too late to hold the recent events.
fn check_dump_of_the_last(kept: Duration, way: Way, timing: &str) -> bool {
    let sandbox = gpu_sandbox();
    let options = format!("--flight-recorder={}s -o robot {timing}", kept.as_secs());
    let old = "name robot, gpu, push mission, begin plan, ranges old 500, ranges recent 7, launch 5 9, sync";
    let mut program = sandbox.live(way, &options, &format!("{old}, sleep {}", kept.as_millis() + 1500));
    assert_eq!(sandbox.traces(), [""; 0]);
    let start = Instant::now();
    program.does("ranges recent 300, launch 5 4, sync");
    let dumped = sandbox.control("dump").succeeded();
    if start.elapsed() >= kept {
        return false;
    }
    assert_eq!(dumped.stdout.trim(), sandbox.path("robot.1.cutrace").to_str().unwrap());
    program.does("pop, end");
    sandbox.control("dump").succeeded();
    program.end().succeeded();
    assert_eq!(sandbox.traces(), ["robot.1.cutrace", "robot.2.cutrace"]);

    let run = sandbox.recorded("robot.1");
    run.assert_counts("nvtx_sum", &[(":recent", 300)]);
    run.assert_counts("cuda_gpu_kern_sum", &[("tick", 4)]);
    assert_eq!((run.cut_ranges(), run.warnings()), (vec!["mission|3".into(), "plan|3".into()], vec![]));
    assert_eq!(
        run.query("SELECT count(*) FROM ThreadNames JOIN StringIds ON id = nameId WHERE value = 'robot'"),
        ["1"]
    );
    assert_eq!(
        run.query("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE start > 0 AND cutraceErrorNs < 1e9"),
        ["4"]
    );
    assert!(run.trace().duration.0 as u128 >= kept.as_nanos() - 10_000_000);
    run.assert_whole();
    assert_eq!(sandbox.recorded("robot.2").cut_ranges(), ["mission|1", "plan|1"]);
    true
}

#[test]
fn a_dump_holds_the_last_seconds_with_all_that_explains_them() {
    for (way, timing) in BOTH_WAYS.into_iter().zip(TIMINGS) {
        with_enough_time(|kept| check_dump_of_the_last(kept, way, timing));
    }
}

#[test]
fn a_crash_or_a_failure_is_dumped_and_a_clean_exit_is_not() {
    for way in BOTH_WAYS {
        for (ending, cause) in [("crash", "kill"), ("exit 1", "exit status: 1")] {
            let run = Sandbox::new().try_record(
                way,
                "--flight-recorder 100",
                &puppet(&format!("ranges work 1000, push last, {ending}")),
            );
            let dump = await_dump(&run.sandbox, "report1.1");
            dump.assert_counts("nvtx_sum", &[(":work", 1000)]);
            assert_eq!(
                (dump.info("NVTX"), run.sandbox.traces().len()),
                ("1,001 events, 1 unfinished".into(), 1)
            );
            assert_contains(&dump.diagnostic("dump-cause").to_lowercase(), cause);
        }
        let run = Sandbox::new().record(
            way,
            "--flight-recorder 100",
            &["sh", "-c", "sh -c 'exit 1'; yes | head -1; sh -c 'kill $$'; /sbin/ldconfig -p > /dev/null"],
        );
        assert_contains(&run.ran.stderr, "nothing set off a dump");
        assert_eq!(run.sandbox.files(), [""; 0]);
    }
}

#[test]
fn a_child_that_crashes_is_dumped_while_the_others_run_on() {
    let sandbox = Sandbox::new();
    let front_end = FrontEnd::start(&sandbox, "--flight-recorder 100 -o robot");
    let [mut launcher, mut node] =
        ["ranges launch 1", "ranges sense 5"].map(|script| front_end.puppet(&sandbox, script));
    node.ask("crash");
    await_dump(&sandbox, "robot.1").assert_counts("nvtx_sum", &[(":launch", 1), (":sense", 5)]);
    launcher.does("ranges launch 1");
}

#[test]
fn a_slow_range_sets_off_a_dump_that_holds_it_and_what_led_up_to_it() {
    for slow in [
        "push frame, sleep 1001, pop",
        "begin frame, sleep 1001, end",
        "domain cam, push frame, sleep 1001, pop",
    ] {
        let sandbox = Sandbox::new();
        let program = sandbox.live(
            Way::Profile,
            "--flight-recorder 100 --trigger frame>1s --trigger other@cam>1ms",
            &format!("ranges frame 20, push other, sleep 5, pop, {slow}"),
        );
        let dump = await_dump(&sandbox, "report1.1");
        // Only a range that stays open for a second past its limit is dumped before its end.
        let frames =
            "SELECT count(*), sum(end - start > 1e9), count(nullif(cutraceCut AND end - start < 2e9, 0))
            FROM NVTX_EVENTS WHERE text = 'frame'";
        assert_eq!(dump.query(frames), ["21|1|0"]);
        assert_contains(&program.end().stderr, "took over 1 s");
        assert_eq!(sandbox.traces().len(), 1);
    }
}

#[test]
fn a_trigger_fires_on_a_name_with_a_counter_and_the_diagnosis_opens_with_what_that_range_did() {
    let script = "ranges request#1 20, push request#2, push lookup, sleep 1200, pop, pop";
    let run =
        Sandbox::new().record(Way::Profile, "--flight-recorder 100 --trigger request>1s", &puppet(script));
    let finding = &run.sandbox.recorded("report1.1").diagnosis("")["findings"][0];
    assert_eq!(finding["kind"], "trigger");
    assert_contains(&finding["evidence"].to_string(), "inside `lookup`");
}

#[test]
fn a_range_that_never_ends_is_dumped_a_second_after_its_limit_and_only_once() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(
        Way::Preload,
        "--flight-recorder 100 --trigger frame>50ms --trigger-interval 0",
        "push frame",
    );
    let dump = await_dump(&sandbox, "report1.1");
    assert_eq!(
        dump.query("SELECT end - start > 1.05e9, cutraceCut FROM NVTX_EVENTS WHERE text = 'frame'"),
        ["1|2"]
    );
    program.does("pop");
    program.end().succeeded();
    assert_eq!(sandbox.traces().len(), 1);
}

#[test]
fn a_hang_that_begins_too_soon_after_a_dump_gets_its_own_later() {
    let sandbox = Sandbox::new();
    let options = "--flight-recorder 100 --trigger frame>20ms --trigger frme>20ms --trigger-interval 1";
    let program = sandbox.live(Way::Profile, options, "push frame, sleep 30, pop, push frame, push hung");
    assert_eq!(await_dump(&sandbox, "report1.2").cut_ranges(), ["frame|2", "hung|2"]);
    assert_contains(&program.end().stderr, "--trigger never saw a range `frme`");
}

#[test]
fn a_dump_whose_directory_has_gone_is_written_elsewhere() {
    let sandbox = Sandbox::new();
    let temporary = sandbox.path("");
    std::fs::create_dir(sandbox.path("gone")).unwrap();
    let sandbox = sandbox.with("TMPDIR", temporary);
    let mut program = sandbox.live(Way::Preload, "--flight-recorder 100 -o gone/robot", "ranges work 2");
    std::fs::remove_dir(sandbox.path("gone")).unwrap();
    program.ask("crash");
    await_dump(&sandbox, "robot.1").assert_counts("nvtx_sum", &[(":work", 2)]);
}

#[test]
fn triggers_are_limited_in_rate_and_in_number_and_the_skipped_are_counted() {
    let script = "push frame, sleep 3, pop,".repeat(30);
    for (limits, dumps) in [("", 1), ("--trigger-interval 0 --trigger-limit 3", 3)] {
        let run = Sandbox::new().record(
            Way::Profile,
            &format!("--flight-recorder 100 --trigger frame>1ms {limits}"),
            &puppet(&script),
        );
        assert_eq!(run.sandbox.traces().len(), dumps);
        let logs =
            (1..=dumps).map(|number| run.sandbox.recorded(&format!("report1.{number}")).read("info").stdout);
        let text = logs.collect::<String>() + &run.ran.stderr;
        let skipped = text
            .split("--trigger-limit: ")
            .skip(1)
            .map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap());
        assert_eq!(skipped.sum::<usize>(), 30 - dumps);
    }
}

#[test]
fn an_idle_gpu_sets_off_a_dump_with_no_annotations_and_a_busy_one_does_not() {
    for timing in TIMINGS {
        let sandbox = gpu_sandbox();
        let front_end =
            FrontEnd::start(&sandbox, &format!("--flight-recorder 100 --trigger gpu-idle>1s {timing}"));
        let [mut first, mut second] = ["gpu"; 2].map(|script| front_end.puppet(&sandbox, script));
        // The first leaves the GPU for longer than the limit, but the second is using it.
        // A dump during that time would lack the second's kernel.
        second.does("launch 2500000");
        first.does("launch 5 3, sync");
        second.does("sync");
        let dump = await_dump(&sandbox, "report1.1");
        dump.assert_counts("cuda_gpu_kern_sum", &[("tick", 4)]);
        assert_contains(&dump.diagnostic("dump-cause"), "was idle for over 1 s");
    }
}

#[test]
fn a_dump_that_is_short_for_lack_of_memory_says_so_and_keeps_its_names() {
    let sandbox = Sandbox::new().with_lossless_floods();
    let options = "-t nvtx --flight-recorder 1000 --flight-recorder-size 1MB";
    let mut program = sandbox.live(Way::Profile, options, "");
    let mut dumps = 0;
    wait_until("the recorder is full", || {
        program.does("ranges frame 500000, unique - 5000");
        dumps += 1;
        program.does(&format!("ranges last{dumps} 5"));
        sandbox.control("dump").succeeded();
        let trace = sandbox.recorded(&format!("report1.{dumps}")).trace();
        trace.diagnostics.iter().any(|entry| entry.code == "flight-recorder-full")
    });
    let dump = sandbox.recorded(&format!("report1.{dumps}"));
    let counts = dump.counts("nvtx_sum");
    assert_eq!((counts[&format!(":last{dumps}")], counts.get(":(name lost)")), (5, None));
    assert!(counts.contains_key(":name 0"));
    assert_contains(&dump.diagnostic("flight-recorder-full"), "Raise --flight-recorder-size");
}
