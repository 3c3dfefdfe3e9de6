//! `cutrace attach`: what it records of a program that is already running.

mod gpu;
mod refusals;
mod safety;

use crate::support::attach::Attachment;
use crate::support::live::{Dialogue, puppet};
use crate::support::python::{place, script};
use crate::support::*;

impl Sandbox {
    /// A puppet that nothing traces, once it has taken the steps.
    fn untraced(&self, script: &str) -> Dialogue {
        let mut program = Dialogue::start(self.command(&puppet("")));
        program.does(&format!("sleep 0, {script}"));
        program
    }
}

fn deadlocked(sandbox: &Sandbox) -> Dialogue {
    let program = sandbox.running("deadlocks");
    let stacks = || sandbox.cutrace(&["stacks", "--pid", &program.pid().to_string()]).stdout;
    wait_until("both threads wait", || {
        let text = stacks();
        text.contains("in 2 places") && text.contains("pthread_mutex_lock") && !text.contains(": running")
    });
    program
}

fn pids(run: &Recorded) -> usize {
    run.query("SELECT DISTINCT globalTid >> 24 FROM NVTX_EVENTS").len()
}

#[test]
fn each_attach_has_exactly_the_ranges_and_calls_of_its_own_time() {
    skip_without!(Ptrace);
    // NVTX has looked for a tool in the first, and has yet to in the second.
    for before in ["ranges before 3", ""] {
        let sandbox = Sandbox::new();
        let mut program = sandbox.untraced(before);
        for (name, count) in [("first", 1000), ("second", 7)] {
            let steps = format!("ranges {name} {count}, sleep 2, sleep 2");
            let run = sandbox.record_attached(program.pid(), "", || program.does(&steps));
            program.does("ranges between 5, sleep 2");
            run.assert_counts("nvtx_sum", &[(&format!(":{name}"), count)]);
            assert_eq!((run.counts("osrt_sum")["usleep"], run.warnings()), (2, vec![]));
            assert_contains(&run.diagnostic("late-start"), "the names of NVTX's domains");
            run.assert_whole();
        }
        program.end().succeeded();
    }
}

#[test]
fn ranges_that_were_open_or_named_earlier_do_no_harm() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let mut program = sandbox.untraced("push outer, begin loose");
    let steps = "ranges inner 2, pop, end, domain late, push-registered named, pop, push last";
    let run = sandbox.record_attached(program.pid(), "", || program.does(steps));
    assert_eq!(run.counts("nvtx_sum").into_keys().collect::<Vec<_>>(), [":inner", "late:named"]);
    assert_eq!(run.warnings(), [""; 0]);
    // The domain's handle is that of a session that has ended.
    let run = sandbox.record_attached(program.pid(), "", || program.does("pop, ranges again 3"));
    assert_eq!(run.counts("nvtx_sum").into_values().collect::<Vec<_>>(), [3]);
}

#[test]
fn it_ends_at_its_duration_and_the_program_goes_on() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("waits read");
    let ran = run(sandbox.attach_command(program.pid(), "-d 0.2")).succeeded();
    assert_contains(&ran.stderr, " for 200 ms; Ctrl-C ends it");
    sandbox.recorded("attached").assert_whole();
    program.assert_unharmed();
}

#[test]
fn it_ends_with_the_program_however_that_ends() {
    skip_without!(Ptrace);
    for ending in ["exit 3", "crash"] {
        let sandbox = Sandbox::new();
        let mut program = sandbox.untraced("");
        let attachment = sandbox.attach(program.pid(), "");
        program.does("ranges last 50");
        program.ask(ending);
        attachment.wait().succeeded();
        sandbox.recorded("attached").assert_counts("nvtx_sum", &[(":last", 50)]);
    }
}

#[test]
fn it_follows_the_process_into_a_new_program() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let mut program = sandbox.untraced("");
    let run = sandbox.record_attached(program.pid(), "", || {
        program.does("ranges old 2");
        program.does("exec-answering");
        wait_until("the new program is recorded", || {
            program.does("ranges new 1");
            sandbox.so_far_in("attached").is_some_and(|trace| trace.names.find("new").is_some())
        });
    });
    assert_eq!(run.counts("nvtx_sum").into_keys().collect::<Vec<_>>(), [":new", ":old"]);
}

#[test]
fn children_are_recorded_only_when_they_are_asked_for() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("crowd");
    let has = |name| sandbox.so_far_in("attached").is_some_and(|trace| trace.names.find(name).is_some());
    let run =
        sandbox.record_attached(program.pid(), "--children", || wait_until("it forks", || has("child")));
    assert!(pids(&run) > 1);
    let run = sandbox.record_attached(program.pid(), "", || wait_until("it reaps", || has("waitpid")));
    assert_eq!(pids(&run), 1);
    program.assert_unharmed();
}

#[test]
fn children_that_were_running_are_entered_too() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let mut shell = Dialogue::start(sandbox.command(&["sh", "-c", "\"$0\"; :", &puppet("")[0]]));
    shell.does("sleep 0");
    let run = sandbox.record_attached(shell.pid(), "--children", || shell.does("ranges step 4"));
    run.assert_counts("nvtx_sum", &[(":step", 4)]);
    shell.end().succeeded();
}

#[test]
fn a_container_without_cutrace_is_entered_from_the_host() {
    skip_without!(Root);
    let (sandbox, program) = (Sandbox::new(), puppet("").remove(0));
    let cutrace = std::path::Path::new(&*RECORDER).parent().unwrap().display();
    // It sees neither cutrace nor the session's directory, and has its own network and numbers.
    let inside =
        format!("for it in /tmp /dev/shm {cutrace}; do mount -t tmpfs none $it; done; exec {program}");
    let mut container = Dialogue::start(sandbox.command(&[
        "unshare",
        "-mnpif",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-ec",
        &inside,
    ]));
    container.does("sleep 0");
    let pid = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.pid())).unwrap();
    let pid: u32 = pid.trim().parse().unwrap();
    let run = sandbox.record_attached(pid, "", || container.does("ranges step 6"));
    run.assert_counts("nvtx_sum", &[(":step", 6)]);
    // The trace has the host's numbers, like the scheduler's records.
    let ids = run.query("SELECT DISTINCT globalTid >> 24 & 0xffffff, globalTid & 0xffffff FROM NVTX_EVENTS");
    assert_eq!(ids, [format!("{pid}|{pid}")]);
    container.end().succeeded();
}

#[test]
fn python_is_sampled_and_its_waits_have_their_lines() {
    skip_without!(Ptrace);
    let (sandbox, server) = (python::sandbox(), script("server.py"));
    let mut program = Dialogue::start_when_ready(sandbox.command(&[&python("")[0], &server]));
    let run = sandbox.record_attached(program.pid(), "--python", || {
        wait_until("there is a sample", || {
            assert_eq!(program.ask("request"), "done");
            sandbox.so_far_in("attached").is_some_and(|trace| python::has_sample(&trace))
        })
    });
    let is_at = |frames: &Vec<String>| frames[0].ends_with(&format!("({})", place(&server, "time.sleep")));
    assert!(run.python_stacks("clock_nanosleep").iter().any(is_at), "{}", run.read("info").stdout);
    assert_eq!(program.ask("request"), "done");
    program.end().succeeded();
}

#[test]
fn from_outside_has_samples_of_a_program_that_cannot_be_entered() {
    skip_without!(Ptrace, PerfEvents);
    let sandbox = Sandbox::new();
    let program = Guest::new("running.c").flags(&["-static", "-Wl,--no-warnings"]).build();
    let program = Dialogue::start_when_ready(sandbox.command(&[&program, "computes"]));
    let has_sample =
        || sandbox.so_far_in("attached").is_some_and(|trace| trace.names.find("add_until_over").is_some());
    let run =
        sandbox.record_attached(program.pid(), "--from-outside", || wait_until("it is sampled", has_sample));
    assert_contains(&run.diagnostic("from-outside"), "no calls, ranges or GPU work");
    program.assert_unharmed();
}

#[test]
fn a_second_attach_is_pointed_to_the_session_of_the_first() {
    skip_without!(Ptrace);
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let program = sandbox.running("waits read");
    let first = sandbox.attach(program.pid(), "");
    assert_contains(&other.refusal(other.attach_command(program.pid(), "")), "cutrace start --session");
    first.end();
    program.assert_unharmed();
}

#[test]
fn a_deadlock_from_before_the_attach_is_found() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = deadlocked(&sandbox);
    let stacks = || sandbox.cutrace(&["stacks", "--pid", &program.pid().to_string()]).stdout;
    let attachment = sandbox.attach(program.pid(), "");
    assert_eq!(stacks().matches("whose mutex thread").count(), 2);
    std::thread::sleep(std::time::Duration::from_millis(2100));
    attachment.end();
    let run = sandbox.recorded("attached");
    assert_contains(&run.finding("hang").to_string(), "deadlocked in a cycle of locks");
    let info = run.read("info").stdout;
    assert_eq!(["pthread_mutex_lock", "sigsuspend"].map(|call| info.matches(call).count()), [2, 1], "{info}");
    program.assert_unharmed();
}

#[test]
fn a_thread_that_was_asleep_at_the_attach_is_blocked_until_it_wakes() {
    skip_without!(Ptrace, PerfEvents);
    let sandbox = Sandbox::new();
    let mut program = sandbox.untraced("");
    let run =
        sandbox.record_attached(program.pid(), "-t nvtx --cpuctxsw=process-tree", || program.does("sleep 0"));
    let mut first = None;
    run.trace().for_each_event(|event| {
        if let cutrace_model::Detail::Scheduled { state, .. } = event.detail {
            first.get_or_insert((event.start.0, state));
        }
    });
    assert_eq!(first, Some((0, cutrace_model::ThreadState::Blocked)));
}

#[test]
fn top_attaches_to_an_untraced_process_and_leaves_it_again() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = sandbox.running("crowd");
    let pid = program.pid().to_string();
    wait_until("an update has the program's ranges", || {
        run(sandbox.command(&[&RECORDER, "top", "--pid", &pid, "-f", "json", "-n", "2"]))
            .succeeded()
            .stdout
            .contains("allocate")
    });
    assert_eq!(sandbox.files(), [""; 0]);
    sandbox.attach(program.pid(), "").end();
    program.assert_unharmed();
}

#[test]
fn after_an_upgrade_the_new_library_is_loaded_beside_the_old() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let mut program = sandbox.untraced("");
    sandbox.attach(program.pid(), "").end();

    let (mut binary, library) = (std::fs::read(&*RECORDER).unwrap(), std::fs::read(&*LIBRARY).unwrap());
    // SAFETY: each pointer comes with its length.
    let found =
        unsafe { libc::memmem(binary.as_ptr().cast(), binary.len(), library.as_ptr().cast(), library.len()) };
    let start = found as usize - binary.as_ptr() as usize;
    // The loader does not read a library's last byte.
    binary[start + library.len() - 1] ^= 1;
    std::fs::write(sandbox.path("bytes"), binary).unwrap();
    run(sandbox.command(&["install", "bytes", "upgraded"])).succeeded();

    let pid = program.pid().to_string();
    let mut command = sandbox.command(&[sandbox.path("upgraded")]);
    command
        .args(["attach", "--pid", &pid, "-d", "0", "-o", "upgraded"])
        .env("XDG_CACHE_HOME", sandbox.path("cache"));
    let attachment = Attachment::start(command);
    program.does("ranges step 3");
    attachment.end();
    sandbox.recorded("upgraded").assert_counts("nvtx_sum", &[(":step", 3)]);
}

#[test]
fn the_trigger_for_a_hang_dumps_an_earlier_deadlock_once_and_stop_ends_an_attach() {
    skip_without!(Ptrace);
    let sandbox = Sandbox::new();
    let program = deadlocked(&sandbox);
    let mut command = sandbox.command(&[&RECORDER, "attach", "--pid", &program.pid().to_string()]);
    command.args(["--flight-recorder=5", "--trigger=hang>200ms", "--trigger-interval=0.1"]);
    let attachment = Attachment::start(command);
    wait_until("it dumps", || !sandbox.traces().is_empty());
    let dump = sandbox.recorded("report1.1");
    std::thread::sleep(std::time::Duration::from_millis(700));
    attachment.end_by(libc::SIGTERM);
    assert_eq!(sandbox.traces(), ["report1.1.cutrace"]);
    let hang = dump.finding("hang");
    assert!(
        hang.to_string().contains("a cycle of locks") && hang.to_string().contains("take_both"),
        "{hang}"
    );
    assert!(hang["time_ns"].as_i64().unwrap() <= dump.trace().duration.0);

    let attachment = sandbox.attach(program.pid(), &format!("--session-new {}", sandbox.session_name()));
    sandbox.control("stop").succeeded();
    attachment.wait().succeeded();
    program.assert_unharmed();
}
