//! A program that runs on, and is started and stopped from outside or by itself.

use std::collections::BTreeMap;

use cutrace_model::{Detail, Payload};

use crate::support::gpu::{TIMINGS, gpu_sandbox};
use crate::support::live::{Dialogue, FrontEnd, puppet};
use crate::support::*;

#[test]
fn each_start_and_stop_of_a_launched_program_gives_a_whole_file_of_its_own() {
    for timing in TIMINGS {
        let sandbox = gpu_sandbox();
        let launch = [CUTRACE, "launch", timing, "--session-new", &sandbox.session_name(), &puppet("")[0]]
            .map(String::from);
        let mut server = Dialogue::start(sandbox.command(&launch));
        server.does("gpu");
        for round in 1..=3 {
            server.does("ranges outside 100, launch 5 7, sync");
            assert_eq!(sandbox.session().unwrap()["state"], "Launched");
            sandbox.control(&format!("start -o round{round}")).succeeded();
            server.does(&format!("ranges inside {round}00, launch 5 {round}, sync"));
            let stopped = sandbox.control("stop").succeeded();
            let run = Recorded::copy_of(stopped.stdout.trim().as_ref());
            run.assert_counts("nvtx_sum", &[(":inside", round * 100)]);
            run.assert_counts("cuda_gpu_kern_sum", &[("tick", round)]);
            run.assert_whole();
        }
        server.end().succeeded();
        assert_eq!((sandbox.traces().len(), sandbox.session()), (3, None));
    }
}

#[test]
fn a_service_under_a_bare_preload_can_be_traced_after_it_has_become_a_daemon() {
    let sandbox = Sandbox::new();
    let mut service = sandbox.live(
        Way::Preload,
        "--start-later=true -t nvtx -o service -f true --export sqlite",
        "daemon, ranges outside 9",
    );
    for (name, count) in [("service", 3), ("service-2", 4)] {
        sandbox.control("start").succeeded();
        service.does(&format!("ranges inside {count}"));
        sandbox.control("stop").succeeded();
        assert!(sandbox.path(&format!("{name}.sqlite")).exists());
        sandbox.recorded(name).assert_counts("nvtx_sum", &[(":inside", count)]);
    }
    assert_contains(&service.end().succeeded().stderr, "goes on until these end");
}

#[test]
fn a_service_that_is_killed_and_restarted_keeps_its_name() {
    let sandbox = Sandbox::new();
    sandbox.live(Way::Preload, "-Y true -o run", "").ask("crash");
    let mut service = sandbox.live(Way::Preload, "-Y true -o run", "");
    for count in [1, 2] {
        sandbox.control("start -f true").succeeded();
        service.does(&format!("ranges inside {count}"));
        sandbox.control("stop").succeeded();
    }
    assert_eq!(sandbox.traces(), ["run.cutrace"]);
    sandbox.recorded("run").assert_counts("nvtx_sum", &[(":inside", 2)]);
}

#[test]
fn a_profiled_program_can_be_stopped_early_and_started_again() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(Way::Profile, "-t nvtx", "ranges first 3, push long");
    sandbox.control("stop").succeeded();
    program.does("ranges outside 9");
    sandbox.control("start -c cudaProfilerApi --capture-range-end stop").succeeded();
    program.does("ranges outside 9, profiler-start, ranges second 4, pop, profiler-stop, ranges outside 9");
    program.end().succeeded();
    for (file, counts, cut) in [("report1", (":first", 3), "long|2"), ("report2", (":second", 4), "long|1")] {
        let run = sandbox.recorded(file);
        run.assert_counts("nvtx_sum", &[counts]);
        assert_eq!(run.cut_ranges(), [cut]);
    }
}

#[test]
fn shutdown_finishes_the_capture_and_ends_the_session() {
    for kill in ["sigterm", "none"] {
        let sandbox = Sandbox::new();
        let mut program = sandbox.live(Way::Profile, "-t nvtx", "ranges inside 3");
        sandbox.control(&format!("shutdown --kill {kill}")).succeeded();
        assert_eq!(sandbox.session(), None);
        sandbox.recorded("report1").assert_counts("nvtx_sum", &[(":inside", 3)]);
        if kill == "none" {
            program.does("unique - 1000000");
            assert_eq!(program.ask("api-start"), "1");
        } else {
            assert_eq!(program.hear(), "");
        }
        let ran = program.end().succeeded();
        assert!(!ran.stderr.contains("killed"), "{}", ran.stderr);
    }
}

#[test]
fn a_program_never_waits_for_a_collector_that_has_finished() {
    // Unloading waits for backtraces to be read, and new names fill the ring even outside a capture.
    for step in ["unique - 1000000", "unload"] {
        let sandbox = Sandbox::new();
        let mut program = sandbox.live(Way::Profile, "--osrt-backtrace-threshold 1000", "sleep 2");
        sandbox.control("shutdown --kill none").succeeded();
        let before: u64 = program.ask("times-blocked").parse().unwrap();
        program.does(step);
        let blocked = program.ask("times-blocked").parse::<u64>().unwrap() - before;
        assert!(blocked < 10, "`{step}` blocked {blocked} times");
        program.end().succeeded();
    }
}

#[test]
fn a_command_that_makes_no_sense_is_refused_with_a_remedy_and_the_session_goes_on() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(Way::Profile, "-Y true -t nvtx", "");
    let refused = |ran: Ran, why: &str| {
        assert!(!ran.status.success());
        assert_contains(&ran.stderr, why);
    };
    refused(sandbox.control("stop"), "is not capturing; `cutrace start`");
    refused(sandbox.control("dump"), "has no flight recorder");
    refused(sandbox.control("start -o missing/run"), "create its directory");
    refused(sandbox.control("start -c nvtx"), "give `-p RANGE` to `cutrace launch`");
    refused(sandbox.cutrace(&["stop", "--session", "no such name"]), &sandbox.session_name());
    refused(
        sandbox.cutrace(&["launch", "--session-new", &sandbox.session_name(), "true"]),
        "there is already a session",
    );
    assert_contains(
        &sandbox.control("start -t nvtx --osrt-threshold=5").succeeded().stderr,
        "--osrt-threshold is ignored: it is an option of `cutrace profile`",
    );
    refused(sandbox.control("start"), "is already capturing");
    program.does("ranges inside 2");
    program.end().succeeded();
    sandbox.recorded("report1").assert_counts("nvtx_sum", &[(":inside", 2)]);
}

#[test]
fn sessions_are_listed_in_the_columns_of_nsys_and_found_by_id() {
    let sandbox = Sandbox::new();
    let program = sandbox.live(Way::Profile, "--flight-recorder 5", "");
    let list = sandbox.cutrace(&["sessions", "list"]).succeeded().stdout;
    let rows: Vec<Vec<&str>> = list.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["ID", "TIME", "STATE", "LAUNCH", "NAME"]);
    let row = rows.iter().find(|row| row[4] == sandbox.session_name()).unwrap();
    assert_eq!((row[1].len(), &row[2..4]), (5, &["FlightRecorder", "1"][..]));
    sandbox.cutrace(&["dump", "--session", row[0]]).succeeded();
    program.end().succeeded();
    assert_eq!(sandbox.traces(), ["report1.1.cutrace"]);
}

#[test]
fn a_session_whose_collector_is_stopped_is_listed_as_not_answering() {
    let sandbox = Sandbox::new();
    let program = sandbox.live(Way::Profile, "-t nvtx", "");
    sandbox.with_collector_stopped(|| assert_eq!(sandbox.session().unwrap()["state"], "NotAnswering"));
    assert_eq!(sandbox.session().unwrap()["state"], "Collection");
    program.end().succeeded();
}

#[test]
fn cycles_of_start_and_stop_on_a_busy_program_lose_nothing_and_leak_nothing() {
    let sandbox = Sandbox::new().with_lossless_floods();
    let mut program = sandbox.live(Way::Profile, "-Y true", "busy, busy");
    let session = sandbox.session().unwrap();
    let entries =
        |pid: &str, what: &str| std::fs::read_dir(format!("/proc/{}/{what}", session[pid])).unwrap().count();
    let held = || [entries("id", "fd"), entries("id", "task"), entries("pid", "fd"), entries("pid", "task")];
    let (mut before, mut marks_seen) = (None, 0);
    for cycle in 1..=rounds(40, 200) {
        sandbox.control("start -o cycle -f true").succeeded();
        program.does(&format!("ranges counted {cycle}"));
        sandbox.control("stop").succeeded();
        program.does("ranges counted 1000");

        let trace = cutrace_cli::open_trace(&sandbox.path("cycle.cutrace")).unwrap();
        let (mut numbers, mut whole) = (BTreeMap::<_, Vec<u64>>::new(), BTreeMap::<_, u64>::new());
        trace.for_each_event(|event| match event.detail {
            Detail::Mark(mark) => numbers.entry(event.thread).or_default().extend(
                mark.payload.map(|payload| if let Payload::U64(number) = payload { number } else { 0 }),
            ),
            Detail::Range(range, _) => {
                assert!(!event.is_unfinished(), "{event:?}");
                *whole.entry(trace.names.get(range.name)).or_default() += u64::from(!event.cut.is_any());
            }
            _ => {}
        });
        assert_eq!((whole["counted"], trace.caveats()), (cycle, vec![]));
        assert!(numbers.values().all(|numbers| numbers.windows(2).all(|pair| pair[1] == pair[0] + 1)));
        let marks = numbers.values().map(Vec::len).sum::<usize>() as u64;
        // Each of two threads may have a range that is cut, or has no mark, at each of two edges.
        assert!(
            ["outer", "inner"].iter().all(|name| whole.get(name).unwrap_or(&0).abs_diff(marks) <= 4),
            "{whole:?} for {marks}"
        );
        marks_seen += marks;
        if cycle == 10 {
            before = Some((held(), program.collector_status("RssAnon")));
        }
    }
    let (held_before, kilobytes_before) = before.unwrap();
    assert!(marks_seen > 0);
    // A connection may be about to be closed at either count.
    assert!(
        held().iter().zip(held_before).all(|(now, before)| *now <= before + 2),
        "{:?} from {held_before:?}",
        held()
    );
    assert!(program.collector_status("RssAnon") < kilobytes_before + 4000);
    assert_eq!(sandbox.files(), ["cycle.cutrace"]);
}

#[test]
fn while_nothing_is_captured_the_collector_sleeps_and_the_gpu_is_not_timed() {
    skip_without!(UserNamespaces);
    for timing in TIMINGS {
        let sandbox = gpu_sandbox();
        // In a /dev/shm of its own, other tests cannot wake it by listing the sessions.
        let hide = ["unshare", "-Urm", "sh", "-c", "mount -t tmpfs none /dev/shm && exec \"$@\"", "sh"];
        let mut program = Dialogue::start(
            sandbox.command(&[&hide[..], &[CUTRACE, "launch", timing, &puppet("")[0]]].concat()),
        );
        program.does("gpu, ranges idle 1");
        let (start, wakings) =
            (std::time::Instant::now(), program.collector_status("voluntary_ctxt_switches"));
        program.does("ranges idle 20000000, launch 1 3000, sync, sleep 1000");
        let others = program.collector_status("voluntary_ctxt_switches") - wakings;
        assert!(others <= start.elapsed().as_secs() + 3, "{others}");
        assert!(program.collector_status("RssShmem") < 200);
        assert_contains(&program.end().stderr, "has ended with no trace: no capture was started");
        assert_eq!(sandbox.traces(), [""; 0]);
    }
}

#[test]
fn a_program_starts_stops_dumps_and_flushes_through_the_header() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(
        Way::Profile,
        "-t nvtx --flight-recorder 1000",
        "ranges before 2, api-start mine, ranges inside 3, api-flush",
    );
    Recorded::copy_of(&sandbox.path("mine.cutrace")).assert_counts("nvtx_sum", &[(":inside", 3)]);
    assert_eq!(program.ask("api-start"), "2");
    program.does("api-dump, ranges inside 1, api-stop, ranges after 5, api-dump all");
    assert_eq!(program.ask("api-stop"), "2");
    sandbox.recorded("mine").assert_counts("nvtx_sum", &[(":inside", 4)]);
    sandbox.recorded("report1.1").assert_counts("nvtx_sum", &[(":before", 2), (":inside", 3)]);
    sandbox.recorded("all").assert_counts("nvtx_sum", &[(":before", 2), (":inside", 4), (":after", 5)]);
    assert_contains(&program.end().succeeded().stderr, "a call of cutrace.h was refused: session");
}

#[test]
fn the_example_of_the_header_does_nothing_untraced_and_works_preloaded_or_linked() {
    let example = Guest::new(repository("examples/control.c")).flags(&[
        "-std=c99",
        "-pedantic",
        "-I",
        repository("include").to_str().unwrap(),
    ]);
    let (plain, linked) = (example.clone().build(), example.linked_to(LIBRARY.to_str().unwrap()).build());
    assert_eq!(run(Sandbox::new().command(&[&plain])).succeeded().stdout, "ran untraced\n");
    for program in [
        &[CUTRACE, "profile", "--start-later=true", &plain][..],
        &["env", "CUTRACE_OPTIONS=--start-later=true", &linked],
    ] {
        let sandbox = Sandbox::new();
        assert_eq!(run(sandbox.command(program)).succeeded().stdout, "captured the third step\n");
        let run = sandbox.recorded("third-step");
        run.assert_counts("nvtx_sum", &[(":step", 1)]);
        assert_eq!(run.counts("osrt_sum")["usleep"], 1);
    }
}

#[test]
fn a_front_end_gets_a_json_reply_to_everything() {
    let sandbox = Sandbox::new();
    for options in ["-o missing/run", "--delai=3", "--delay=soon"] {
        assert_eq!(FrontEnd::start(&sandbox, options).greeting["ok"], false, "{options}");
    }
    let mut front_end = FrontEnd::start(&sandbox, "-t nvtx -o run_%p --nic-metrics=true");
    assert_contains(&front_end.greeting["warnings"].to_string(), "--nic-metrics is ignored");
    let mut program = front_end.puppet(&sandbox, "ranges first 2");
    assert_contains(&front_end.dialogue.ask("stop"), r#""ok":false"#);
    for wrong in ["restart", "start", "start --help", "dump"] {
        assert_eq!(front_end.ask(wrong)["ok"], false, "{wrong}");
    }
    assert_eq!(front_end.ask("status")["session"]["pid"], program.pid());
    let first = sandbox.path(&format!("run_{}.cutrace", program.pid()));
    assert_eq!(front_end.ask("stop")["file"], first.to_str().unwrap());
    front_end.ask("start -o second");
    program.does("ranges second 3");
    program.end().succeeded();
    assert_eq!(front_end.ask("finish")["files"], serde_json::json!([first, sandbox.path("second.cutrace")]));
    front_end.dialogue.end().succeeded();
    sandbox.recorded("second").assert_counts("nvtx_sum", &[(":second", 3)]);
}

#[test]
fn the_example_of_a_front_end_captures_its_child() {
    let sandbox = Sandbox::new().with_cutrace_on_path("cutrace");
    let command = [&python("examples/front_end.py")[..], &puppet("busy, sleep 100000")].concat();
    assert_contains(&run(sandbox.command(&command)).succeeded().stdout, "/one-second.cutrace");
    assert!(sandbox.recorded("one-second").counts("nvtx_sum")[":inner"] > 0);
}

#[test]
fn a_start_records_only_the_sources_that_it_names_and_the_next_has_the_sessions_again() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(Way::Profile, "--start-later=true", "");
    for (name, options, sleeps) in [("few", " -t nvtx", None), ("all", "", Some(&1))] {
        sandbox.control(&format!("start -o {name}{options}")).succeeded();
        program.does("ranges step 3, sleep 2");
        sandbox.control("stop").succeeded();
        let run = sandbox.recorded(name);
        run.assert_counts("nvtx_sum", &[(":step", 3)]);
        assert_eq!(run.counts("osrt_sum").get("usleep"), sleeps);
        run.assert_whole();
    }
    let warning = sandbox.control("start -t nvtx,mpi").succeeded().stderr;
    assert_contains(&warning, "a source in --trace is ignored: the session was started without it");
}

#[test]
fn a_start_can_sample_a_session_that_does_not() {
    skip_without!(PerfEvents);
    let sandbox = Sandbox::new();
    let options = format!("--session-new {} --start-later=true", sandbox.session_name());
    let program = Dialogue::start_when_ready(sandbox.traced(
        Way::Preload,
        &options,
        &[&guest("running.c"), "computes"],
    ));
    let is_sampled = |trace: cutrace_model::Trace| trace.names.find("add_until_over").is_some();
    sandbox.control("start -o sampled --sample=cpu").succeeded();
    wait_until("it is sampled", || sandbox.so_far_in("sampled").is_some_and(is_sampled));
    sandbox.control("stop").succeeded();
    assert_contains(&sandbox.recorded("sampled").diagnostic("sources-chosen"), "sample");
    sandbox.control("start -o plain").succeeded();
    std::thread::sleep(std::time::Duration::from_millis(50));
    sandbox.control("stop").succeeded();
    assert!(!is_sampled(sandbox.recorded("plain").trace()));
    program.assert_unharmed();
}
