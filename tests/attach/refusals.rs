//! Where it may not attach, it names the cause and the cure, and leaves the program alone.

use std::os::unix::process::CommandExt;

use crate::support::live::Dialogue;
use crate::support::*;

#[track_caller]
fn assert_refused(program: &Dialogue, wanted: &str) {
    let sandbox = Sandbox::new();
    let message = sandbox.refusal(sandbox.attach_command(program.pid(), ""));
    assert_contains(&message, wanted);
    assert_contains(&message, "--from-outside");
}

#[test]
fn it_gives_up_on_a_thread_that_never_reaches_a_safe_place() {
    skip_without!(Ptrace);
    let loading = format!("in_loader {}", Guest::new("slow_constructor.c").library("libslow.so").build());
    let scenes = [
        ("in_allocator", "inside the allocator"),
        (&loading, "loading a library"),
        ("in_handler", "in a signal's handler"),
        ("in_coroutine", "in code whose callers cannot be found"),
    ];
    std::thread::scope(|scope| {
        for (scene, place) in scenes {
            scope.spawn(move || {
                let sandbox = Sandbox::new();
                let program = sandbox.running(scene);
                let message = sandbox.refusal(sandbox.attach_command(program.pid(), ""));
                assert_contains(&message, "no safe moment came in ");
                assert_contains(&message, place);
                program.assert_unharmed();
            });
        }
    });
}

#[test]
fn a_stopped_program_stays_stopped() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("computes");
    program.signal(libc::SIGSTOP);
    wait_until("it has stopped", || process_state(program.pid()) == 'T');
    assert_refused(&program, &format!("`kill -CONT {}` resumes it", program.pid()));
    assert_contains(
        &sandbox.cutrace(&["stacks", "--pid", &program.pid().to_string()]).stdout,
        "main in running",
    );
    wait_until("it has stopped again", || process_state(program.pid()) == 'T');
    program.signal(libc::SIGCONT);
    program.assert_unharmed();
}

#[test]
fn a_seccomp_filter_that_is_in_the_way_is_named() {
    skip_without!(Root);
    for (action, wanted) in
        [("kill", "could kill it for a call of memfd_create"), ("refuse", "its seccomp filter")]
    {
        let sandbox = Sandbox::new();
        let program = sandbox.running(&format!("filters {action}"));
        assert_refused(&program, wanted);
        program.assert_unharmed();
    }
}

#[test]
fn a_static_program_is_refused() {
    skip_without!(Ptrace);
    let (sandbox, program) =
        (Sandbox::new(), Guest::new("running.c").flags(&["-static", "-Wl,--no-warnings"]).build());
    let program = Dialogue::start_when_ready(sandbox.command(&[&program, "waits", "read"]));
    assert_refused(&program, "statically");
    program.assert_unharmed();
}

#[test]
fn a_debugger_is_named() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("waits read");
    std::thread::scope(|scope| {
        let debug = || {
            // SAFETY: the program is this test's own, and is let go when this thread ends.
            assert_eq!(unsafe { libc::ptrace(libc::PTRACE_SEIZE, program.pid(), 0, 0) }, 0);
            assert_refused(&program, &format!("({}) is attached to it", std::process::id()));
        };
        scope.spawn(debug);
    });
    program.assert_unharmed();
}

#[test]
fn another_users_program_is_refused_but_root_enters_it() {
    skip_without!(Root);
    let sandbox = Sandbox::new();
    let [cutrace, running] = [&*RECORDER, &guest("running.c")]
        .map(|built| sandbox.copy_program(built, built.rsplit('/').next().unwrap()));
    run(sandbox.command(&["chmod", "777", "."])).succeeded();
    let as_user = |user, words: &[&str]| {
        let mut command = sandbox.command(words);
        command.uid(user).gid(user).env("XDG_CACHE_HOME", sandbox.path("cache"));
        command
    };
    let program = Dialogue::start_when_ready(as_user(4001, &[&running, "sleeps"]));
    let message = sandbox.refusal(as_user(4002, &[&cutrace, "attach", "--pid", &program.pid().to_string()]));
    assert_contains(&message, "it belongs to user 4001; run cutrace as that user, or with sudo");
    let has_sleep =
        || sandbox.so_far_in("attached").is_some_and(|trace| trace.names.find("usleep").is_some());
    sandbox.record_attached(program.pid(), "", || wait_until("a call is recorded", has_sleep));
    program.assert_unharmed();
}

#[test]
fn a_pid_that_does_not_exist_is_an_error_with_a_remedy() {
    let sandbox = Sandbox::new();
    assert_contains(
        &sandbox.refusal(sandbox.attach_command(1 << 30, "")),
        "there is no process 1073741824; `pgrep",
    );
    assert_contains(
        &sandbox.refusal(sandbox.command(&[CUTRACE, "stacks", "--pid", "1073741824"])),
        "there is no process",
    );
}
