//! OS-runtime calls.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// An old glibc's `pthread_create` makes calls of its own through the hooks.
const CALLS: &str =
    "SELECT value FROM OSRT_API JOIN StringIds ON id = nameId WHERE nestingLevel = 0 ORDER BY start";

#[test]
fn the_table_has_over_a_hundred_functions_besides_their_aliases() {
    let names: BTreeSet<String> =
        cutrace_ffi::calls::OS_NAMES.iter().map(|name| name.replace("64v", "").replace("64", "")).collect();
    assert!(names.len() > 100, "{}", names.len());
}

#[test]
fn each_family_is_recorded_in_order_but_no_lock_that_was_free() {
    let plain = "open write pread open read fcntl mmap munmap socketpair send poll ioctl recv epoll_wait futex sem_timedwait \
                 pthread_mutex_lock pthread_cond_timedwait pthread_rwlock_rdlock pthread_create pthread_join usleep";
    let fortified = Guest::new("os_families.c")
        .flags(&["-O2", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"])
        .build();
    let imports = run(Sandbox::new().command(&["nm", "-D", &fortified])).stdout;
    // fcntl64 came with glibc 2.28.
    let large = |name| {
        let has_large_form =
            ["open", "pread", "mmap"].contains(&name) || name == "fcntl" && imports.contains("fcntl64");
        if has_large_form { format!("{name}64") } else { name.into() }
    };
    ["__read_chk", "__pread64_chk", "__open64_2", "__poll_chk", "__recv_chk"]
        .iter()
        .for_each(|alias| assert_contains(&imports, alias));

    for (program, wanted) in [
        (guest("os_families.c"), plain.split(' ').map(String::from).collect::<Vec<_>>()),
        (fortified, plain.split(' ').map(large).collect()),
    ] {
        let run = Sandbox::new().record(Way::Profile, "--osrt-threshold=0", &[program]);
        assert_eq!(run.query(CALLS), wanted);
        let results = "SELECT returnValue FROM OSRT_API JOIN StringIds ON id = nameId WHERE value IN ('write', 'futex') ORDER BY start";
        assert_eq!(run.query(results), ["3", "-1"]);
        assert_eq!(
            run.sandbox.path("file").metadata().unwrap().permissions().mode() & 0o707,
            0o600,
            "open's optional mode"
        );
        assert_eq!(
            run.query("SELECT value FROM ThreadNames JOIN StringIds ON id = nameId ORDER BY value"),
            ["helper", "os_families"]
        );
    }
}

#[test]
fn calls_under_the_threshold_are_left_out() {
    let run = Sandbox::new().record(Way::Preload, "--osrt-threshold 19000000", &[guest("os_families.c")]);
    assert_eq!(run.counts("osrt_sum")["usleep"], 1);
    assert_eq!(run.query("SELECT count(*) FROM OSRT_API WHERE end - start < 18900000"), ["0"]);

    let none =
        Sandbox::new().record(Way::Profile, "--osrt-threshold 1000000000000", &[guest("os_families.c")]);
    assert_contains(&none.read("stats -r osrt_sum").stdout, "Lower --osrt-threshold");
    let by_default = Sandbox::new().record(Way::Profile, "", &[guest("os_families.c")]);
    assert_eq!(by_default.query("SELECT min(end - start) >= 990 FROM OSRT_API"), ["1"]);
}

#[test]
fn calls_that_never_return_are_unfinished_and_the_thread_goes_on_recording() {
    let run = Sandbox::new().record_unchanged(Way::Profile, "", &[guest("leaves_calls.cpp")]);
    assert_eq!(run.ran.stdout, "destructor ran\n");
    let unfinished =
        "SELECT value, count(*) FROM CUTRACE_UNFINISHED_CALLS JOIN StringIds ON id = nameId GROUP BY value";
    assert_eq!(run.query(unfinished), ["read|1", "sigsuspend|21"]);
    assert_eq!(
        run.query("SELECT nestingLevel FROM OSRT_API JOIN StringIds ON id = nameId WHERE value = 'usleep'"),
        ["1"]
    );
    assert_contains(&run.read("stats -r osrt_sum").stdout, "Left out: 22 events that never finished.");
}

#[test]
fn dlsym_answers_as_it_does_untraced() {
    let run = Sandbox::new().record_unchanged(Way::Profile, "", &[guest("symbol_lookups.c")]);
    assert_contains(&run.ran.stdout, "0 cuInit: 0 1");
}
