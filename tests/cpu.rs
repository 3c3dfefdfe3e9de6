//! Scheduling, samples and backtraces name what is planted, without any privilege.

use cutrace_model::{Detail, Flat, Nanos, Trace};

use crate::support::gpu::{gpu_sandbox, simulated_driver};
use crate::support::live::{Dialogue, FrontEnd};
use crate::support::perfetto::Perfetto;
use crate::support::*;

const MILLI: u64 = 1_000_000;

fn program(flags: &[&str]) -> String {
    Guest::new("cpu.c")
        .flags(&["-O2", "-fomit-frame-pointer"])
        .flags(flags)
        .linked_to(&simulated_driver())
        .build()
}

/// In a user namespace, even root has no more right to perf events than any user.
const UNPRIVILEGED: [&str; 2] = ["unshare", "-Ur"];

/// `before` goes before cutrace.
fn record_after(before: &[&str], options: &str, program: &[&str]) -> Recorded {
    let (sandbox, options): (_, Vec<&str>) = (gpu_sandbox(), options.split_whitespace().collect());
    let ran = run(sandbox.command(&[before, &[&RECORDER, "profile"], &options, program].concat()));
    Recorded::new(sandbox, ran.succeeded())
}

fn record(options: &str, scene: &str) -> Recorded {
    record_after(&UNPRIVILEGED, options, &[&program(&[]), scene])
}

fn samples(run: &Recorded, report: &str, function: &str, column: &str) -> u64 {
    run.report(report)
        .iter()
        .find(|row| row["Function"] == function)
        .map_or(0, |row| row[column].parse().unwrap())
}

fn start_hog() -> Dialogue {
    let mut hog = Dialogue::start(Sandbox::new().command(&[&program(&[]), "hog"]));
    assert_eq!(hog.hear(), "ready");
    hog
}

/// Whom the finding names first depends on what else the machine runs, so this reads what was recorded.
#[track_caller]
fn assert_hog_was_seen(run: &Recorded, hog: &Dialogue) {
    let seen = run.query("SELECT DISTINCT value, pid FROM CUTRACE_CPU_RIVALS JOIN StringIds ON id = nameId");
    assert!(seen.contains(&format!("planted-hog|{}", hog.pid())), "{seen:?}");
    assert_contains(&run.finding("preempted").to_string(), "Most often seen wanting a CPU beside it");
}

#[test]
fn a_hot_function_is_named_overall_in_its_range_and_while_the_gpu_is_idle() {
    skip_without!(PerfEvents);
    // With scheduling, a busy machine would turn most of the host code into time that was preempted.
    let run = record("--sample=cpu --cpuctxsw=none", "hot");
    let own = |report, function| samples(&run, report, function, "Self Samples");
    let hot = own("cpu_sample_sum", "hot_function");
    assert!(
        (200..=330).contains(&hot) && own("cpu_sample_sum", "while_gpu_is_busy") > 50,
        "{}",
        run.read("stats -r cpu_sample_sum").stdout
    );
    for caller in ["augment", "each_step", "main", "_start"] {
        assert!(samples(&run, "cpu_sample_sum", caller, "Total Samples") >= hot, "{caller}");
    }
    let in_range = "cpu_sample_sum --filter-nvtx prepare";
    assert_eq!([own(in_range, "hot_function"), own(in_range, "while_gpu_is_busy")], [hot, 0]);
    let idle = "cpu_sample_sum:gpu-idle";
    assert!(
        own(idle, "hot_function") == hot
            && own(idle, "while_gpu_is_busy") < own("cpu_sample_sum", "while_gpu_is_busy")
    );
    assert_contains(&run.finding("host_code").to_string(), "most were in `hot_function`");

    let leaves = "SELECT count(*) FROM COMPOSITE_EVENTS JOIN SAMPLING_CALLCHAINS chain USING (id)
        JOIN StringIds name ON name.id = symbol WHERE stackDepth = 0 AND value = 'hot_function'";
    assert_eq!(run.query(leaves), [hot.to_string()]);
    run.assert_survives_export_and_merge("cpu_sample_sum");
    let sql = "SELECT count(*) FROM slice WHERE category = 'sample' AND extract_arg(arg_set_id, 'debug.stack') GLOB 'hot_function?augment*'";
    assert_eq!(Perfetto::open(&run, "").query(sql), [hot.to_string()]);
    skip_without!(Chromium);
    run.read("report");
    assert_eq!(run.sandbox.check_page("report1.html", "flame"), "augment\n");
}

#[test]
fn threads_and_forks_are_sampled_and_a_stripped_program_shows_offsets() {
    skip_without!(PerfEvents);
    let run = record("-t none -s process-tree --sampling-frequency 2000", "family");
    let hot: Vec<_> =
        run.lines("sample").into_iter().filter(|sample| sample["name"] == "hot_function").collect();
    let distinct = |field: &str| {
        hot.iter().map(|sample| sample[field].as_u64()).collect::<std::collections::BTreeSet<_>>().len()
    };
    assert!((120..=200).contains(&hot.len()), "{}", hot.len());
    assert_eq!([distinct("pid"), distinct("tid")], [2, 2]);

    let stripped = record_after(&UNPRIVILEGED, "--sample=cpu", &[&program(&["-s"]), "family"]);
    let hottest = &stripped.report("cpu_sample_sum")[0];
    assert!(hottest["Function"].starts_with("cpu+0x") && hottest["Module"] == "cpu", "{hottest:?}");
}

#[test]
fn an_interpreters_frames_are_named_by_its_perf_map_and_unwound_through() {
    skip_without!(PerfEvents);
    let run = record("--sample=cpu", "interpreted");
    std::fs::remove_file(run.ran.stdout.trim()).unwrap();
    let sample = run.lines("sample").into_iter().find(|sample| sample["name"] == "hot_function").unwrap();
    assert_contains(&sample["stack"].to_string(), r#""augment","py::load:/my app/train.py","#);
    assert_contains(&sample["stack"].to_string(), "_start");
}

#[test]
fn a_long_sleep_and_a_synchronisation_name_their_callers_even_without_perf_events() {
    let options = "--osrt-backtrace-threshold 10000000 --cudabacktrace=sync";
    let run = record_after(&[&guest("no_perf.c"), "fails"], options, &[&program(&[]), "sleeping"]);
    assert_contains(
        &run.finding("sleep").to_string(),
        "Called from `wait_for_sensor < each_step < main` (100.0%)",
    );
    let callers = |calls: &str, chains: &str| {
        run.query(&format!(
            "SELECT value, count(*) FROM {calls} JOIN {chains} chain ON chain.id = callchainId JOIN StringIds name ON name.id = symbol
            WHERE stackDepth = 0 AND value LIKE 'wait_for%' GROUP BY 1"
        ))
    };
    assert_eq!(callers("OSRT_API", "OSRT_CALLCHAINS"), ["wait_for_sensor|20"]);
    assert_eq!(callers("CUPTI_ACTIVITY_KIND_RUNTIME", "CUDA_CALLCHAINS"), ["wait_for_gpu|21"]);
    run.assert_survives_export_and_merge("backtrace_sum");
    assert!(record_after(&[], "", &[&program(&[]), "sleeping"]).lines("backtrace").is_empty());
}

#[test]
fn a_backtrace_names_its_own_plugin_though_another_takes_its_place() {
    let names = ["in_first", "in_second", "in_third"];
    let plugins = names.map(|name| {
        Guest::new("unloads.c").flags(&[&format!("-DSLEEPER={name}")]).library(&format!("{name}.so")).build()
    });
    let run = Sandbox::new().record(
        Way::Profile,
        "--osrt-backtrace-threshold 1000000",
        &[&[guest("unloads.c")], &plugins[..]].concat(),
    );
    let sleeps = run.lines("backtrace").into_iter().filter(|line| line["name"] == "usleep");
    assert_eq!(sleeps.map(|line| line["stack"][0].clone()).collect::<Vec<_>>(), names);
}

#[test]
fn an_option_whose_source_is_off_says_what_it_needs() {
    let options = "-t nvtx --sampling-frequency 50 --gpu-metrics-frequency 5 --osrt-backtrace-threshold 1";
    let said = Sandbox::new().record(Way::Profile, options, &["true"]).ran.stderr;
    for needed in ["--sample=cpu", "--gpu-metrics-devices", "osrt in --trace"] {
        assert_contains(&said, &format!("is ignored without {needed}"));
    }
}

#[test]
fn a_cpu_hog_beside_the_program_is_named_and_the_times_are_the_kernels() {
    skip_without!(PerfEvents);
    let hog = start_hog();
    let run = record("", "crowded");
    assert_hog_was_seen(&run, &hog);
    drop(hog);
    let main_thread = |report| run.report(report).into_iter().find(|row| row["PID"] == row["TID"]).unwrap();
    let in_range = main_thread("sched_sum --filter-nvtx crowded");
    for (column, line) in ["Running (ns)", "Preempted (ns)"].into_iter().zip(run.ran.stdout.lines()) {
        let (inside, around) = line.split_once(' ').unwrap();
        let [inside, ours, around] =
            [inside, &in_range[column], around].map(|nanos| nanos.parse::<u64>().unwrap());
        // The kernel's totals leave out interrupts, and time that a hypervisor takes.
        assert!((inside * 9 / 10..=around * 11 / 10).contains(&ours), "{column}: {ours}, not {line}");
    }
    run.assert_survives_export_and_merge("sched_sum");

    let main = main_thread("sched_sum");
    let sql = "SELECT sum(dur) FROM slice JOIN track ON track.id = track_id WHERE slice.name = 'preempted' AND track.name = 'cpu TID: state'";
    assert_eq!(
        Perfetto::open(&run, "").query(&sql.replace("TID", &main["TID"])),
        [main["Preempted (ns)"].as_str()]
    );
}

#[test]
fn a_block_that_no_hook_sees_is_told_from_host_code() {
    skip_without!(PerfEvents);
    let blocked = record("", "unhooked").finding("blocked");
    assert!(blocked["time_ns"].as_u64().unwrap() >= 20 * 14 * MILLI, "{blocked}");
}

#[test]
fn where_perf_events_are_refused_or_fatal_scheduling_is_coarse_and_the_rest_goes_on() {
    let hog = start_hog();
    for how in ["fails", "kills"] {
        let run = record_after(&[&guest("no_perf.c"), how], "--sample=cpu", &[&program(&[]), "crowded"]);
        assert_eq!(run.warnings(), ["sampling-refused"]);
        assert_contains(&run.diagnostic("scheduling-coarse"), "To permit it");
        assert_eq!(run.counts("nvtx_sum")[":step"], 20);
        assert_hog_was_seen(&run, &hog);
        assert_contains(&run.finding("preempted").to_string(), "This is coarse");
        assert_contains(&run.read("stats -r sched_sum").stdout, "Coarse");
        run.assert_survives_export_and_merge("sched_sum");
    }
}

/// The extents of the stretches of exact scheduling, and of the coarse intervals.
fn exact_and_coarse(trace: &Trace) -> [Vec<(Nanos, Nanos)>; 2] {
    let mut extents = [Vec::new(), Vec::new()];
    trace.for_each_event(|event| match (event.detail, event.end) {
        (Detail::Scheduled { .. }, Some(end)) => extents[0].push((event.start, end)),
        (Detail::Flat(Flat::Usage(_)), Some(end)) => extents[1].push((event.start, end)),
        _ => {}
    });
    extents
}

#[test]
fn scheduling_is_coarse_while_switches_are_frequent_and_says_so() {
    skip_without!(PerfEvents);
    let sandbox = gpu_sandbox();
    let so_far = |name| sandbox.so_far_in(name).map(|trace| exact_and_coarse(&trace)).unwrap_or_default();
    let mut puppet = sandbox.live(Way::Profile, "-t none --start-later=true", "sleep 0");
    sandbox.control("start -o busy").succeeded();
    puppet.does("chatter");
    wait_until("scheduling is coarse", || !so_far("busy")[1].is_empty());
    puppet.does("chatter-pause 10000");
    wait_until("scheduling is exact again", || {
        let [exact, coarse] = so_far("busy");
        exact.iter().max() > coarse.iter().max()
    });
    sandbox.control("stop").succeeded();
    let run = sandbox.recorded("busy");
    assert_contains(&run.diagnostic("switches-too-frequent"), "--cpuctxsw=process-tree");
    let [exact, coarse] = exact_and_coarse(&run.trace());
    let overlaps = |(start, end): (Nanos, Nanos)| coarse.iter().any(|other| start < other.1 && other.0 < end);
    assert_eq!(exact.into_iter().find(|&stretch| overlaps(stretch)), None, "no time may count twice");

    sandbox.control("start -o quiet").succeeded();
    sandbox.control("stop").succeeded();
    assert!(!sandbox.recorded("quiet").read("info").stdout.contains("coarse"));
}

#[test]
fn scheduling_that_is_asked_for_stays_exact_however_frequent_the_switches() {
    skip_without!(PerfEvents);
    let sandbox = gpu_sandbox();
    let so_far = || sandbox.so_far_in("all").map(|trace| exact_and_coarse(&trace)).unwrap_or_default();
    let mut puppet =
        sandbox.live(Way::Profile, "-t none --cpuctxsw=process-tree --start-later=true", "sleep 0");
    sandbox.control("start -o all").succeeded();
    puppet.does("chatter");
    wait_until("ten times the switches that are judged have come", || so_far()[0].len() > 100_000);
    puppet.does("chatter-pause 10000");
    sandbox.control("stop").succeeded();
    let run = sandbox.recorded("all");
    assert_eq!(exact_and_coarse(&run.trace())[1], []);
    assert!(!run.read("info").stdout.contains("coarse"));
}

#[test]
fn a_later_window_a_bare_preload_and_a_front_end_have_their_scheduling_and_names() {
    skip_without!(PerfEvents);
    let blocked = |run: &Recorded| {
        run.report("sched_sum").iter().map(|row| row["Blocked (ns)"].parse::<u64>().unwrap()).max().unwrap()
    };
    for way in BOTH_WAYS {
        let sandbox = gpu_sandbox();
        let mut puppet = sandbox.live(way, "--start-later=true --sample=cpu", "sleep 300");
        sandbox.control("start -o later").succeeded();
        puppet.does("sleep 50, ranges busy 1000000");
        sandbox.control("stop").succeeded();
        let run = sandbox.recorded("later");
        assert!(
            blocked(&run) >= 49 * MILLI && samples(&run, "cpu_sample_sum", "main", "Total Samples") > 0,
            "{way:?}"
        );
    }
    let sandbox = gpu_sandbox();
    let mut front_end = FrontEnd::start(&sandbox, "--start-later=true");
    let mut puppet = front_end.puppet(&sandbox, "sleep 0");
    front_end.ask("start -o asked");
    puppet.does("sleep 50");
    front_end.ask("stop");
    assert!(blocked(&sandbox.recorded("asked")) >= 49 * MILLI);
}

#[test]
fn under_a_front_end_a_child_that_is_forked_at_once_is_sampled_however_late_the_collector_is() {
    skip_without!(PerfEvents);
    let (sandbox, child, mut shell) = (gpu_sandbox(), program(&[]), None);
    let options = format!("-t none --sample=cpu --session-new {}", sandbox.session_name());
    let mut front_end = FrontEnd::start(&sandbox, &options);
    sandbox.with_collector_stopped(|| {
        let started = front_end.launch(&sandbox, &["sh", "-c", "$0 family; true", &child]);
        // It waits for the collector, or if it has wrongly gone on, for its child.
        wait_until("the shell waits", || process_state(started.pid()) == 'S');
        shell = Some(started);
    });
    shell.unwrap().end().succeeded();
    front_end.ask("finish");
    let hot = samples(&sandbox.recorded("report1"), "cpu_sample_sum", "hot_function", "Self Samples");
    assert!((60..=100).contains(&hot), "{hot}");
}

#[test]
fn under_a_front_end_the_child_of_an_untraced_launcher_is_observed_once() {
    skip_without!(PerfEvents);
    let (sandbox, launcher) = (gpu_sandbox(), Guest::new("static.c").flags(&["-static"]).build());
    let mut front_end = FrontEnd::start(&sandbox, "-t none --sample=cpu --cpuctxsw=process-tree");
    let script = ["sh", "-c", "$0 $1 family; true", &launcher, &program(&[])];
    front_end.launch(&sandbox, &script).end().succeeded();
    front_end.ask("finish");
    let run = sandbox.recorded("report1");
    let hot = samples(&run, "cpu_sample_sum", "hot_function", "Self Samples");
    assert!((60..=100).contains(&hot), "{hot}");
    let ends = "SELECT DISTINCT count(*) FROM SCHED_EVENTS WHERE threadState = 5 GROUP BY globalTid";
    assert_eq!(run.query(ends), ["1"]);
}

#[test]
fn a_front_ends_program_that_may_not_be_observed_says_so_and_keeps_its_ranges() {
    skip_without!(PerfEvents);
    let sandbox = gpu_sandbox();
    // From a user namespace, perf events are refused for a process outside it.
    let mut front_end = FrontEnd::start_after(&["unshare", "--map-current-user"], &sandbox, "");
    let puppet = front_end.puppet(&sandbox, "ranges kept 3");
    let wanted = format!("Process {} and its children have no scheduling events", puppet.pid());
    puppet.end().succeeded();
    front_end.ask("finish");
    let run = sandbox.recorded("report1");
    assert_contains(&run.diagnostic("process-unobserved"), &wanted);
    run.assert_counts("nvtx_sum", &[(":kept", 3)]);
}

#[test]
fn a_user_who_may_lock_little_memory_still_gets_samples() {
    skip_without!(PerfEvents);
    // For each CPU, an eighth of what the samples' buffer takes at first.
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap().matches("processor\t").count();
    let limit = format!("--memlock={}", (cpus * (256 << 10)).min(8 << 20));
    let run = record_after(
        &[&UNPRIVILEGED[..], &["prlimit", &limit]].concat(),
        "-t none --sample=cpu --cpuctxsw=none",
        &[&program(&[]), "family"],
    );
    assert!(
        samples(&run, "cpu_sample_sum", "hot_function", "Self Samples") > 0,
        "{}",
        run.read("info").stdout
    );
}

fn has_sample_in(trace: &Trace, function: &str) -> bool {
    let mut has_one = false;
    trace.for_each_event(|event| {
        if let Detail::Sample { stack, .. } = event.detail {
            has_one |=
                trace.stacks.get(stack).iter().any(|frame| trace.names.get(frame.function) == function);
        }
    });
    has_one
}

/// Eight collectors, each under the `ulimit -l` of older distributions. The user is one that no other test has, because
/// all of a user's processes share the memory for perf events.
#[test]
fn with_a_collector_for_each_rank_every_rank_has_samples_and_scheduling() {
    skip_without!(PerfEvents, Root);
    let (sandbox, user) = (Sandbox::new(), 1_000_000_000 + std::process::id());
    // The user may not enter the checkout.
    sandbox.copy_program(&RECORDER, "cutrace");
    sandbox.copy_program(&guest("computes.c"), "computes");
    let ranks = "for rank in 0 1 2 3 4 5 6 7; do ./cutrace profile -t none --sample=cpu -o $rank ./computes 8 on & done; wait";
    let script = format!(
        "chown {user} .; XDG_CACHE_HOME=$PWD OMPI_COMM_WORLD_LOCAL_SIZE=8 prlimit --memlock=65536 \
         setpriv --reuid={user} --regid={user} --clear-groups sh -c '{ranks}'"
    );
    let job = Dialogue::start(sandbox.command(&["sh", "-ec", &script]));
    // These buffers hold three samples, so a collector that is kept from a CPU loses many.
    for rank in 0..8 {
        wait_until(&format!("rank {rank} has a sample"), || {
            sandbox.so_far_in(&rank.to_string()).is_some_and(|trace| has_sample_in(&trace, "compute"))
        });
    }
    std::fs::remove_file(sandbox.path("started")).unwrap();
    let ran = job.end().succeeded();
    for rank in 0..8 {
        let run = sandbox.recorded(&rank.to_string());
        assert!(!run.read("stats -r sched_sum").stdout.contains("Coarse"), "{rank}");
    }
    assert_contains(&ran.stderr, "Samples have only the innermost");
}

/// Runs a program on the last CPU, which is left out of `online` in /sys/devices/system/cpu, and out of `list` there.
fn hiding_its_cpu(
    sandbox: &Sandbox,
    list: &str,
    program: &[impl AsRef<std::ffi::OsStr>],
) -> std::process::Command {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..1024).rfind(|&cpu| allowed.is_set(cpu)).unwrap();
    let script = format!(
        "echo {} > cpus; for list in online {list}; do mount --bind cpus /sys/devices/system/cpu/$list; done
        exec taskset -c {cpu} $0 profile -t none --sample=cpu \"$@\"",
        if cpu == 0 { "" } else { "0" }
    );
    let mut command = sandbox.command(&["unshare", "-Urm", "sh", "-ec", &script, &RECORDER]);
    command.args(program);
    command
}

#[test]
fn a_cpu_that_is_offline_at_the_start_is_observed() {
    skip_without!(PerfEvents, UserNamespaces);
    let sandbox = Sandbox::new();
    let ran = run(hiding_its_cpu(&sandbox, "", &[&guest("computes.c"), "1"])).succeeded();
    let run = Recorded::new(sandbox, ran);
    assert!(samples(&run, "cpu_sample_sum", "compute", "Self Samples") > 0);
    assert!(run.report("sched_sum")[0]["Running (ns)"].parse::<u64>().unwrap() >= 29 * MILLI);
    assert_eq!(run.warnings(), [""; 0]);
}

#[test]
fn a_cpu_that_is_plugged_in_later_is_named() {
    skip_without!(PerfEvents, UserNamespaces);
    let sandbox = Sandbox::new();
    let ran = run(hiding_its_cpu(&sandbox, "present", &["sh", "-c", "echo 4000 > cpus"])).succeeded();
    assert_contains(&Recorded::new(sandbox, ran).diagnostic("cpu-unobserved"), "CPU 4000 was added");
}
