//! Whatever the program is doing, and whatever becomes of cutrace, the program goes on as it would have.

use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::time::Duration;

use crate::support::*;

const WAITS: [&str; 11] = [
    "epoll",
    "timed-epoll",
    "masked-epoll",
    "sigtimedwait",
    "sigsuspend",
    "nanosleep",
    "poll",
    "select",
    "read",
    "timed-recv",
    "semaphore",
];

fn proc_file(pid: u32, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap()
}

/// The bytes of the program's own data, where its calls to libraries and NVTX's tables are.
fn own_data(pid: u32) -> Vec<u8> {
    let (memory, mut data) = (std::fs::File::open(format!("/proc/{pid}/mem")).unwrap(), Vec::new());
    for line in proc_file(pid, "maps").lines().filter(|line| line.ends_with("/running")) {
        let [start, end] =
            [0, 1].map(|at| u64::from_str_radix(line.split([' ', '-']).nth(at).unwrap(), 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).unwrap();
        data.extend(bytes);
    }
    data
}

fn is_traced_by_nobody(pid: u32) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok())
        .all(|status| status.contains("TracerPid:\t0\n"))
}

#[test]
fn a_busy_crowd_of_threads_survives_attach_after_attach_and_keeps_nothing() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("crowd");
    let arenas = || proc_file(program.pid(), "maps").matches("cutrace").count();
    for _ in 0..rounds(30, 1000) {
        sandbox.attach(program.pid(), "").end();
    }
    // What a session leaves is freed by a later one, once every thread has made a call in that.
    wait_until("the old sessions are freed", || {
        run(sandbox.attach_command(program.pid(), "-d 1.1")).succeeded();
        arenas() <= 6
    });
    assert!(sandbox.recorded("attached").counts("nvtx_sum").contains_key(":allocate"));
    assert_eq!(
        proc_file(program.pid(), "maps")
            .lines()
            .filter(|line| line.contains("r-xp") && line.contains("libtrace"))
            .count(),
        1
    );
    program.assert_unharmed();
}

#[test]
fn no_wait_is_cut_short_by_an_attach_or_a_look_at_its_stack() {
    skip_without!(Ptrace);
    for wait in WAITS {
        let sandbox = Sandbox::new();
        let program = sandbox.running(&format!("waits {wait}"));
        wait_until("it waits", || process_state(program.pid()) == 'S');
        sandbox.attach(program.pid(), "").end();
        sandbox.cutrace(&["stacks", "--pid", &program.pid().to_string()]).succeeded();
        wait_until("it waits again", || process_state(program.pid()) != 'R');
        assert_eq!(process_state(program.pid()), 'S', "{wait}");
        if wait == "nanosleep" {
            // Only this call sleeps on to the old deadline.
            assert!(
                proc_file(program.pid(), "syscall").starts_with(&format!("{} ", libc::SYS_restart_syscall))
            );
        }
        program.assert_unharmed();
    }
}

#[test]
fn afterwards_the_programs_tables_and_files_are_as_they_were() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("waits read");
    wait_until("it waits", || process_state(program.pid()) == 'S');
    let count = |name| std::fs::read_dir(format!("/proc/{}/{name}", program.pid())).unwrap().count();
    let state = || (own_data(program.pid()), count("fd"), count("task"));
    let before = state();
    let attachment = sandbox.attach(program.pid(), "");
    assert!(state().0 != before.0);
    attachment.end();
    assert!(state() == before);
    program.assert_unharmed();
}

#[test]
fn a_thread_that_makes_no_call_keeps_its_registers_and_its_last_errors() {
    skip_without!(Ptrace);
    for scene in ["computes", "allocates", "outlives_main"] {
        let sandbox = Sandbox::new();
        let program = sandbox.running(scene);
        for _ in 0..rounds(3, 100) {
            sandbox.attach(program.pid(), "").end();
        }
        program.assert_unharmed();
    }
}

#[test]
fn signals_that_come_meanwhile_are_each_taken_once() {
    skip_without!(Ptrace);
    let (sandbox, signals) = (Sandbox::new(), 2000);
    let program = sandbox.running(&format!("counts_signals {signals}"));
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            for _ in 0..signals {
                program.signal(libc::SIGRTMIN());
                std::thread::sleep(Duration::from_micros(500));
            }
        });
        while !sender.is_finished() {
            sandbox.attach(program.pid(), "").end();
        }
    });
    wait_until("all are taken", || proc_file(program.pid(), "status").contains("ShdPnd:\t0000000000000000"));
    program.assert_unharmed();
}

#[test]
fn a_signal_to_the_command_at_any_moment_leaves_the_program_unhooked() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("waits epoll");
    wait_until("it waits", || process_state(program.pid()) == 'S');
    let before = own_data(program.pid());
    for round in 0..rounds(24, 600) {
        let command = sandbox.attach_command(program.pid(), "").stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(Duration::from_micros(round % 24 * round % 24 * 3000));
        send_signal(&command, [libc::SIGINT, libc::SIGTERM, libc::SIGKILL][round as usize % 3]);
        command.wait_with_output().unwrap();
        wait_until("it has been left", || sandbox.collectors().is_empty());
        assert!(own_data(program.pid()) == before, "round {round}");
    }
    program.assert_unharmed();
}

#[test]
fn a_thread_finds_its_way_back_when_the_collector_is_killed_in_the_middle() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    for round in 0..rounds(12, 300) {
        let program = sandbox.running("computes leniently");
        let mut command =
            sandbox.attach_command(program.pid(), "-d 0.01").stderr(Stdio::null()).spawn().unwrap();
        // A thread on a detour has nearly every signal blocked.
        let is_on_detour = || !proc_file(program.pid(), "status").contains("SigBlk:\t0000000000000000");
        let mut collectors = Vec::new();
        while command.try_wait().unwrap().is_none() && (collectors.is_empty() || !is_on_detour()) {
            if collectors.is_empty() {
                collectors = sandbox.collectors();
            }
        }
        std::thread::sleep(Duration::from_micros(round % 12 * 200));
        collectors.iter().for_each(|collector| {
            _ = rustix::process::pidfd_send_signal(collector, rustix::process::Signal::KILL)
        });
        command.wait().unwrap();
        wait_until("it is back", || is_traced_by_nobody(program.pid()) && !is_on_detour());
        sandbox.attach(program.pid(), "").end();
        program.assert_unharmed();
    }
}

#[test]
fn a_program_that_exits_meanwhile_exits_as_usual() {
    skip_without!(Ptrace);
    for round in 0..rounds(20, 500) {
        let sandbox = Sandbox::new();
        let program = sandbox.running(&format!("exits {}", round % 20 * 4000));
        let ran = run(sandbox.attach_command(program.pid(), ""));
        let is_gone = ran.stderr.contains("there is no process") || ran.stderr.contains("ended, or began");
        assert!(ran.status.success() || is_gone, "{ran:?}");
        program.end().succeeded();
    }
}

#[test]
fn other_allocators_and_a_harmless_seccomp_filter_are_no_obstacle() {
    skip_without!(Ptrace, Allocators, Root);
    for (allocator, scene) in
        [("libjemalloc.so.2", "crowd"), ("libtcmalloc_minimal.so.4", "crowd"), ("", "filters other")]
    {
        let program = Sandbox::new().with("LD_PRELOAD", allocator);
        let (program, sandbox) = (program.running(scene), Sandbox::new());
        for _ in 0..rounds(3, 100) {
            sandbox.attach(program.pid(), "").end();
        }
        program.assert_unharmed();
    }
}

#[test]
fn a_program_that_execs_again_and_again_is_entered_or_said_to_have_gone() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("execs");
    for _ in 0..rounds(10, 200) {
        let ran = run(sandbox.attach_command(program.pid(), "-d 0.05"));
        let is_passing =
            ["began another program", "has not loaded glibc"].iter().any(|why| ran.stderr.contains(why));
        assert!(ran.status.success() || is_passing, "{ran:?}");
        if process_state(program.pid()) == 'Z' {
            panic!("{:?} after {ran:?}", program.end());
        }
    }
}

#[test]
fn a_program_that_is_still_being_loaded_is_entered_once_it_runs() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    // The loader maps libc, and then waits on the pipe for a library that it does not need. Nothing is relocated yet.
    run(sandbox.command(&["mkfifo", "late.so"])).succeeded();
    let mut command = sandbox.command(&[&guest("running.c"), "computes"]);
    command.env("LD_PRELOAD", "libc.so.6 ./late.so");
    let mut program = crate::support::live::Dialogue::start(command);
    wait_until("libc is mapped", || proc_file(program.pid(), "maps").contains("/libc"));
    std::thread::scope(|scope| {
        let attach = scope.spawn(|| sandbox.attach(program.pid(), "").end());
        std::thread::sleep(Duration::from_millis(500));
        std::fs::write(sandbox.path("late.so"), "").unwrap();
        attach.join().unwrap();
    });
    assert_eq!(program.hear(), "ready");
    program.assert_unharmed();
}
