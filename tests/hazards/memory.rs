//! Tracing must not spend the memory that belongs to the program.

use super::*;
use crate::support::live::Dialogue;

/// The scene under this option of prlimit, and without root's right to lock any amount.
fn limited(limit: &str, name: &str) -> Vec<String> {
    let unprivileged =
        if rustix::process::geteuid().is_root() { "setpriv --bounding-set -ipc_lock" } else { "" };
    let before = format!("{unprivileged} prlimit {limit}");
    before.split_whitespace().map(String::from).chain(scene("memory.c", name)).collect()
}

const USUAL_LOCK_LIMIT: &str = "--memlock=8388608";

#[test]
fn a_program_that_locks_its_memory_keeps_all_that_it_may_lock_and_is_recorded_whole() {
    skip_without!(LockedMemory);
    for name in ["locks_first 24", "locks_last 24", "locks_unseen 24"] {
        let (sandbox, program) = (Sandbox::new().with_lossless_floods(), limited(USUAL_LOCK_LIMIT, name));
        let untraced: u64 = run(sandbox.command(&program)).succeeded().stdout.parse().unwrap();
        let recorded = sandbox.record(Way::Profile, "-t nvtx", &program);
        // The library brings a little heap.
        let traced: u64 = recorded.ran.stdout.parse().unwrap();
        assert!(
            (untraced - 32..untraced + 400).contains(&traced),
            "{name}: {traced} kB locked, {untraced} untraced"
        );
        recorded.assert_counts("nvtx_sum", &[(":work", 240_000)]);
        assert_eq!(recorded.warnings(), [""; 0]);
    }
}

#[test]
fn a_program_that_is_too_large_to_lock_is_refused_as_it_is_untraced() {
    skip_without!(LockedMemory);
    let run = Sandbox::new().record_unchanged(Way::Profile, "", &limited(USUAL_LOCK_LIMIT, "locks_too_much"));
    assert_eq!(run.ran.stdout, "0");
}

#[test]
fn locking_all_memory_does_not_fill_the_arena() {
    Sandbox::new()
        .with_lossless_floods()
        .record_unchanged(Way::Profile, "", &scene("memory.c", "locks_and_forks"))
        .assert_counts("nvtx_sum", &[(":locked", 1_000_000), (":child", 100_000)]);
}

#[test]
fn locking_all_memory_fills_the_programs_own_and_not_our_spare_room() {
    skip_without!(Root);
    let run = Sandbox::new().record(Way::Profile, "-t nvtx", &scene("memory.c", "locks_after_threads 8"));
    let (private, shared) = run.ran.stdout.split_once(' ').unwrap();
    let [private, shared] = [private, shared].map(|kilobytes| kilobytes.parse::<u64>().unwrap());
    assert!((16 << 10..20 << 10).contains(&private) && shared < 1024, "{private} and {shared} kB");
    run.assert_counts("nvtx_sum", &[(":work", 80)]);
}

#[test]
fn threads_that_start_together_and_flood_share_a_few_mappings() {
    let run = Sandbox::new().with_lossless_floods().record(
        Way::Profile,
        "-t nvtx",
        &scene("memory.c", "counts_mappings 48"),
    );
    let mappings: u32 = run.ran.stdout.parse().unwrap();
    assert!((2..=4).contains(&mappings), "{mappings}");
    run.assert_counts("nvtx_sum", &[(":work", 960_000)]);
}

#[test]
fn with_400_mb_of_address_space_for_the_collector_too_200_threads_lose_nothing() {
    let sandbox = Sandbox::new();
    let script = "ulimit -v 400000; exec $0 profile -t nvtx --overflow-timeout=30s $1 many_threads 200";
    let ran = run(sandbox.command(&["sh", "-c", script, CUTRACE, &guest("hazards/memory.c")])).succeeded();
    let recorded = Recorded::new(sandbox, ran);
    recorded.assert_counts("nvtx_sum", &[(":work", 2_000_000)]);
    recorded.assert_whole();
}

#[test]
fn threads_go_unrecorded_before_the_program_runs_short_and_the_limit_is_named() {
    for (limit, name, advice) in [
        ("--as=100000000", "fills_up 200", "Raise `ulimit -v`"),
        ("--data=40000000", "many_threads 200", "Raise `ulimit -d`"),
    ] {
        let run = Sandbox::new().with_lossless_floods().record_unchanged(
            Way::Profile,
            "-t nvtx",
            &limited(limit, name),
        );
        let message = run.diagnostic("threads-refused");
        assert_contains(&message, advice);
        let refused: u64 = message.split(' ').next().unwrap().parse().unwrap();
        let recorded = run.query("SELECT count(DISTINCT globalTid) FROM NVTX_EVENTS WHERE text = 'work'");
        assert_eq!(recorded, [(200 - refused).to_string()]);
    }
}

#[test]
fn rings_keep_to_the_budget_and_shrink_after_a_burst() {
    // Each of five rings keeps its own two chunks, and the one that it is in. The arena's header is one more.
    const FIXED_KILOBYTES: u64 = (5 * 3 + 1) * 64;
    let sandbox = Sandbox::new();
    let options = format!("-t nvtx --ring-budget=4MiB --session-new {}", sandbox.session_name());
    let mut program = Dialogue::start(sandbox.traced(Way::Profile, &options, &scene("memory.c", "bursts 4")));
    let mut kilobytes = |line| program.ask(line).parse::<u64>().unwrap();
    kilobytes("nothing");
    sandbox.with_collector_stopped(|| assert!((3500..=4096 + FIXED_KILOBYTES).contains(&kilobytes("burst"))));
    wait_until("the rings have shrunk", || kilobytes("nothing") <= FIXED_KILOBYTES);
    let run = Recorded::new(sandbox, program.end().succeeded());
    assert_contains(&run.diagnostic("rings-cannot-grow"), "--ring-budget");
    let recorded: u64 = run.query("SELECT count(*) FROM NVTX_EVENTS")[0].parse().unwrap();
    assert_eq!(recorded + run.trace().lost["nvtx"], 400_000);
}

/// A control group of 1,000 MiB, whose use is what the file `memory.stat` in the sandbox says.
const MOCK_GROUP: &str = "mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
    for group in /sys/fs/cgroup /sys/fs/cgroup/memory; do
        echo 1048576000 > $group/memory.max; echo 0 > $group/memory.swap.max; ln -s $PWD/memory.stat $group
    done; exec \"$@\"";

#[test]
fn as_the_control_group_fills_tracing_stops_and_the_program_runs_on() {
    skip_without!(UserNamespaces);
    let sandbox = Sandbox::new();
    let use_mebibytes = |count: u64| {
        std::fs::write(sandbox.path("next"), format!("active_anon {}\n", count << 20)).unwrap();
        std::fs::rename(sandbox.path("next"), sandbox.path("memory.stat")).unwrap();
    };
    use_mebibytes(984);
    let words = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        MOCK_GROUP,
        "sh",
        CUTRACE,
        "profile",
        "-t",
        "nvtx",
        "--overflow-timeout=30s",
    ];
    let words: Vec<String> =
        words.map(String::from).into_iter().chain(scene("memory.c", "bursts 1")).collect();
    let mut program = Dialogue::start(sandbox.command(&words));
    let kilobytes: u64 = program.ask("burst").parse().unwrap();
    assert!(kilobytes < 2048, "{kilobytes} kB, with 16 MiB left");
    use_mebibytes(1000);
    let trace = sandbox.recorded("report1");
    assert_contains(&trace.diagnostic("memory-exhausted"), "the last of its control group's 1000.0 MiB");
    trace.assert_counts("nvtx_sum", &[(":work", 100_000)]);
    assert!(!program.ask("burst").is_empty());
    assert_contains(&program.end().succeeded().stderr, "The program runs on untraced");
}

#[test]
fn with_few_descriptors_the_program_is_traced_or_the_limit_is_named() {
    let mut outcomes = Vec::new();
    for limit in 5..=24 {
        let sandbox = Sandbox::new();
        let script = format!("ulimit -n {limit}; exec $0 profile -t nvtx $1 step 3");
        let ran = run(sandbox.command(&["sh", "-c", &script, CUTRACE, &guest("ranges.c")]));
        outcomes.push(ran.stderr.contains(": 3 events"));
        assert!(ran.stderr.contains(": 3 events") || ran.stderr.contains("`ulimit -n`"), "{limit}: {ran:?}");
    }
    assert_eq!((outcomes[0], outcomes[19]), (false, true));
}
