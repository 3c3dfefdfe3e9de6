//! Job scripts empty /dev/shm, and so do systemd and the cleaners of temporary files.

use super::*;
use crate::support::live::Dialogue;

const DELETE: &str = "rm -r \"${CUTRACE_SESSION:?}\"";

fn script(text: &str) -> [String; 4] {
    ["sh".into(), "-c".into(), text.into(), guest("ranges.c")]
}

#[test]
fn programs_that_start_after_the_directory_or_a_file_in_it_was_deleted_are_still_traced() {
    for way in BOTH_WAYS {
        for victim in ["", "/socket", "/control"] {
            let text = format!("$0 before 1; {DELETE}{victim}; $0 after 2; {DELETE}; echo $CUTRACE_SESSION");
            let run = Sandbox::new().record(way, "-t nvtx", &script(&text));
            run.assert_counts("nvtx_sum", &[(":before", 1), (":after", 2)]);
            assert_eq!(run.warnings(), ["session-directory-restored"]);
            assert_contains(&run.ran.stderr, "wrote report1.cutrace");
            wait_until("the directory is removed", || !std::path::Path::new(run.ran.stdout.trim()).exists());
        }
    }
}

#[test]
fn a_session_whose_directory_was_deleted_can_be_controlled_again() {
    let sandbox = Sandbox::new();
    let options = format!("-t nvtx --session-new {}", sandbox.session_name());
    let text = format!("$0 before 1; {DELETE}; echo deleted; read line; exit 0");
    let mut program = Dialogue::start(sandbox.traced(Way::Profile, &options, &script(&text)));
    assert_eq!(program.hear(), "deleted");
    wait_until("the session is listed", || sandbox.session().is_some());
    sandbox.control("stop").succeeded();
    sandbox.recorded("report1").assert_counts("nvtx_sum", &[(":before", 1)]);
    program.end().succeeded();
}

#[test]
fn where_the_directory_cannot_be_made_again_profile_ends_with_its_program_and_says_what_is_missing() {
    skip_without!(UserNamespaces);
    let sandbox = Sandbox::new();
    let inner = "$0 before 1; mount -t tmpfs -o ro none /dev/shm; $0 after 1; exit 7";
    let outer = "mount -t tmpfs none /dev/shm; exec $0 profile -t nvtx sh -c \"$1\" $2";
    let ran =
        run(sandbox.command(&["unshare", "-Urm", "sh", "-c", outer, CUTRACE, inner, &guest("ranges.c")]));
    assert_eq!(ran.status.code(), Some(7), "{ran:?}");
    assert_contains(&ran.stderr, "was deleted, and cannot be made again (Read-only file system)");
    assert!(!ran.stderr.contains("another user"), "{ran:?}");
    Recorded::new(sandbox, ran).assert_counts("nvtx_sum", &[(":before", 1)]);
}

#[test]
fn a_library_that_was_deleted_is_named_as_the_reason_for_an_untraced_child() {
    let sandbox = Sandbox::new();
    // Under another name, the command does not use a library that lies beside it.
    sandbox.copy_program(CUTRACE, "tracer");
    let cache = sandbox.path("cache");
    let sandbox = sandbox.with("XDG_CACHE_HOME", cache);
    let text = "rm -r cache; $0 after 1; exit";
    let ran =
        run(sandbox.command(&["./tracer", "profile", "-t", "nvtx", "sh", "-c", text, &guest("ranges.c")]))
            .succeeded();
    assert_contains(&ran.stderr, "libtrace.so was deleted during the run");
}
