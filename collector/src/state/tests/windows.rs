//! Starting a session, and windows that commands, calls, delays and durations open and close.

use cutrace_ffi::wire::window::Answer;

use super::harness::*;
use crate::options::{Delivery, Extras, Naming, Options, Plan};
use crate::session::protocol::{Outcome, State, Status};
use crate::state::{Action, Call, Command, Event, NeverOpened, Starter};

fn start() -> Command {
    Command::Start(Plan::default())
}

fn delayed(milliseconds: u64) -> Plan {
    Plan { delay: millis(milliseconds), ..Plan::default() }
}

fn lasting(milliseconds: u64) -> Plan {
    Plan { duration: Some(millis(milliseconds)), ..Plan::default() }
}

fn named(parts: &[&str], overwrite: bool) -> Naming {
    Naming { parts: parts.iter().map(Into::into).collect(), overwrite, ..Naming::default() }
}

fn delivery(naming: Naming) -> Delivery {
    Delivery { naming: Some(naming), extras: None }
}

#[test]
fn a_session_without_a_plan_says_how_to_begin() {
    let mut session = Session::new(idle(), Starter::Launcher(LAUNCHER));
    assert_eq!(
        session.send(Event::Begin),
        [ready("cutrace: session s is ready; `cutrace start --session s` begins a capture\n")]
    );
    let expected = Status { state: State::Launched, seconds: 2, pid: None, processes: 3, is_ending: false };
    assert_eq!(session.after(2999).status_with(3, false), expected);
}

#[test]
fn a_preloaded_program_is_told_its_file_at_the_start() {
    let mut session = Session::new(planned(Plan::default()), Starter::Program(PROGRAM));
    let open = Action::OpenWindow { pid: PROGRAM, cause: None };
    assert_eq!(session.send(Event::Begin), [prepare(), open, ready("cutrace: recording to file1\n")]);
    assert_eq!(session.status().state, State::Collection);
}

#[test]
fn a_launcher_is_told_its_file_at_the_start_only_if_the_name_was_taken() {
    for (is_name_taken, message) in [(false, ""), (true, "cutrace: recording to file1\n")] {
        let mut session = Session::new(planned(Plan::default()), Starter::Launcher(LAUNCHER));
        session.is_name_taken = is_name_taken;
        let open = Action::OpenWindow { pid: LAUNCHER, cause: None };
        assert_eq!(session.send(Event::Begin), [prepare(), open, ready(message)]);
        assert_eq!(session.send(Event::ProgramForked { pid: PROGRAM }), NOTHING);
    }
}

#[test]
fn a_session_does_not_start_if_its_file_cannot_be_written() {
    let mut session = Session::new(planned(Plan::default()), Starter::Program(PROGRAM));
    session.probe_error = Some("no directory");
    assert_eq!(session.send(Event::Begin), [prepare(), Action::Ready(Err("no directory".into()))]);

    let mut session = Session::new(planned(Plan::default()), Starter::Program(PROGRAM));
    session.open_error = Some("full");
    assert_eq!(session.send(Event::Begin).pop(), Some(Action::Ready(Err("full".into()))));
}

#[test]
fn a_name_with_the_pid_in_it_waits_for_the_program_while_it_records() {
    let naming = named(&["run-", ""], false);
    let options = Options { delivery: delivery(naming.clone()), ..planned(Plan::default()) };
    let mut session = Session::new(options, Starter::Launcher(LAUNCHER));
    assert_eq!(
        session.send(Event::Begin),
        [Action::PrepareFiles { naming, is_numbered: false }, Action::ExpectWindow, ready("")]
    );
    assert_eq!(
        session.send(Event::Attaching { pid: PROGRAM, has_images: false }),
        [Action::OpenWindow { pid: PROGRAM, cause: None }]
    );
    assert_eq!(session.send(Event::Attaching { pid: CHILD, has_images: true }), NOTHING);
    assert_eq!(session.status().pid, Some(PROGRAM));
}

#[test]
fn stop_is_answered_once_the_file_is_whole_and_another_capture_can_follow() {
    let mut session = Session::launched(idle());
    let outcome = Outcome { file: Some("/out/file1".into()), ..Outcome::saying("recording to file1") };
    assert_eq!(
        session.command(start()),
        [prepare(), open("`cutrace start`"), Action::Reply("cli", Ok(outcome))]
    );
    assert_eq!(session.gpu_catches_up(), NOTHING);
    assert_eq!(session.command(Command::Stop), [close(FIRST, "`cutrace stop`")]);
    assert_eq!(session.status().state, State::Launched);

    session.command(start());
    assert_eq!(session.gpu_catches_up(), [finish(FIRST, &["cli"])]);
    assert_eq!(session.state.window(), Some(SECOND));
}

#[test]
fn the_program_can_start_and_stop_a_capture_itself() {
    let mut session = Session::launched(idle());
    let done = || Action::Answer("thread", Answer::Done);
    assert_eq!(
        session.call(CHILD, Call::Start { name: Vec::new() }),
        [prepare(), open("cutrace_start() in process 12"), done()]
    );
    assert_eq!(session.call(CHILD, Call::Stop), [close(FIRST, "cutrace_stop() in process 12")]);
    assert_eq!(session.gpu_catches_up(), [finish(FIRST, &[]), done()]);
}

#[test]
fn a_refused_call_gets_a_number_and_the_user_gets_the_reason() {
    let reason =
        "a call of cutrace.h was refused: session s is not capturing; `cutrace start` begins a capture";
    assert_eq!(
        Session::launched(idle()).call(PROGRAM, Call::Stop),
        [say(reason), Action::Answer("thread", Answer::Refused)]
    );
}

#[test]
fn start_is_refused_during_a_capture() {
    let mut session = Session::launched(planned(Plan::default()));
    assert_eq!(
        session.command(start()),
        [refusal("session s is already capturing; `cutrace stop` ends that first")]
    );
    assert_eq!(session.state.window(), Some(FIRST));
}

#[test]
fn a_start_whose_file_cannot_be_opened_leaves_the_session_idle() {
    let mut session = Session::launched(idle());
    session.open_error = Some("full");
    assert_eq!(session.command(start()), [prepare(), open("`cutrace start`"), refusal("full")]);
    assert_eq!(session.status().state, State::Launched);
}

#[test]
fn a_delay_and_then_a_duration_end_exactly_on_time() {
    let mut session = Session::launched(planned(Plan { delay: millis(2000), ..lasting(500) }));
    assert_eq!(session.status().state, State::DelayedCollection);
    assert_eq!(session.after(1999).tick(), NOTHING);
    assert_eq!(session.after(1).tick(), [open("--delay, after 2 s")]);
    assert_eq!(session.after(499).tick(), NOTHING);
    assert_eq!(session.after(1).tick(), [close(FIRST, "--duration, after 500 ms")]);
    assert_eq!(session.gpu_catches_up(), [finish(FIRST, &[])]);
    assert_eq!(session.after(10_000).tick(), NOTHING);
}

#[test]
fn a_duration_counts_from_when_its_window_opened() {
    let mut session = Session::launched(planned(Plan { delay: millis(100), ..lasting(500) }));
    session.after(400).tick();
    assert_eq!(session.after(499).tick(), NOTHING);
    assert_eq!(session.after(1).tick(), [close(FIRST, "--duration, after 500 ms")]);
}

#[test]
fn start_with_a_delay_is_answered_at_once() {
    let mut session = Session::launched(idle());
    assert_eq!(
        session.command(Command::Start(delayed(3000))),
        [prepare(), reply("the capture begins in 3 s")]
    );
    assert_eq!(session.after(3000).tick(), [open("--delay, after 3 s")]);
}

#[test]
fn start_takes_the_place_of_a_delay() {
    let mut session = Session::launched(planned(delayed(1000)));
    assert_eq!(session.command(start())[..2], [prepare(), open("`cutrace start`")]);
    assert_eq!(session.after(1000).tick(), NOTHING);
}

#[test]
fn a_start_with_a_bad_path_leaves_the_delay_running() {
    let mut session = Session::launched(planned(delayed(1000)));
    session.probe_error = Some("no directory");
    assert_eq!(session.command(start()), [prepare(), refusal("no directory")]);
    assert_eq!(session.after(1000).tick(), [open("--delay, after 1 s")]);
}

#[test]
fn a_delayed_window_that_cannot_open_ends_the_plan() {
    let mut session = Session::launched(planned(delayed(1000)));
    session.open_error = Some("full");
    assert_eq!(session.after(1000).tick(), [open("--delay, after 1 s"), say("nothing is captured: full")]);
    assert_eq!(session.send(Event::Ending), NOTHING);
}

#[test]
fn a_plan_that_is_stopped_in_its_delay_leaves_a_trace_that_says_so() {
    let mut session = Session::launched(planned(delayed(1000)));
    let empty = Action::MarkEmpty { id: FIRST, why: NeverOpened::Delay(millis(1000)) };
    assert_eq!(
        session.command(Command::Stop),
        [open("nothing: it never opened"), empty, close(FIRST, "`cutrace stop`")]
    );
    assert_eq!(session.gpu_catches_up(), [finish(FIRST, &["cli"])]);
    assert_eq!(session.after(1000).tick(), NOTHING);
}

#[test]
fn stop_is_answered_even_if_that_trace_cannot_be_written() {
    let mut session = Session::launched(planned(delayed(1000)));
    session.open_error = Some("full");
    assert_eq!(
        session.command(Command::Stop),
        [
            open("nothing: it never opened"),
            say("nothing is captured: full"),
            reply("no more ranges will be captured")
        ]
    );
}

#[test]
fn a_closed_window_waits_3_s_for_the_gpu_and_1_s_more_after_a_flush() {
    let mut session = Session::launched(planned(Plan::default()));
    let behind = || Event::GpuProgress { behind: vec![FIRST] };
    session.command(Command::Stop);
    assert_eq!(session.after(2999).send(behind()), NOTHING);
    assert_eq!(session.after(1).send(behind()), [Action::FlushGpuWork]);
    assert_eq!(session.after(999).send(behind()), NOTHING);
    assert_eq!(
        session.after(1).send(behind()),
        [Action::LogLateGpuWork { id: FIRST, waited: millis(3000) }, finish(FIRST, &["cli"])]
    );
}

#[test]
fn work_that_the_flush_brings_is_not_reported_as_late() {
    let mut session = Session::launched(planned(Plan::default()));
    session.command(Command::Stop);
    session.after(3000).send(Event::GpuProgress { behind: vec![FIRST] });
    assert_eq!(session.after(5000).gpu_catches_up(), [finish(FIRST, &["cli"])]);
}

#[test]
fn a_later_capture_does_not_wait_for_an_earlier_one() {
    let mut session = Session::launched(planned(Plan::default()));
    for command in [Command::Stop, start(), Command::Stop] {
        session.command(command);
    }
    assert_eq!(session.send(Event::GpuProgress { behind: vec![FIRST] }), [finish(SECOND, &["cli"])]);
}

#[test]
fn overwriting_holds_only_for_the_first_use_of_each_name() {
    let mut session = Session::launched(Options { delivery: delivery(named(&["usual"], true)), ..idle() });
    let expected = [
        ("a", named(&["a"], true)),
        ("a", named(&["a"], false)),
        ("b", named(&["b"], true)),
        ("", named(&["usual"], true)),
        ("", named(&["usual"], false)),
    ];
    for (name, naming) in expected {
        let actions = session.call(PROGRAM, Call::Start { name: name.into() });
        assert_eq!(actions[0], Action::PrepareFiles { naming, is_numbered: false });
        session.call(PROGRAM, Call::Stop);
    }
}

#[test]
fn start_with_only_the_overwrite_flag_uses_the_usual_name() {
    let mut session = Session::launched(Options { delivery: delivery(named(&["usual"], false)), ..idle() });
    let actions =
        session.command(Command::Start(Plan { delivery: delivery(named(&[], true)), ..Plan::default() }));
    assert_eq!(actions[0], Action::PrepareFiles { naming: named(&["usual"], true), is_numbered: false });
}

#[test]
fn a_capture_has_the_sessions_extras_unless_it_chooses_its_own() {
    let usual = Extras { stats: true, ..Extras::default() };
    let own = Extras { exports: vec!["sqlite".into()], ..Extras::default() };
    for (chosen, extras) in [(None, usual.clone()), (Some(own.clone()), own)] {
        let mut session = Session::launched(Options {
            delivery: Delivery { naming: None, extras: Some(usual.clone()) },
            ..idle()
        });
        session.command(Command::Start(Plan {
            delivery: Delivery { naming: None, extras: chosen },
            ..Plan::default()
        }));
        assert_eq!(
            session.stop_recording(),
            [Action::Finish { id: FIRST, extras, has_left_out_extras: false, commands: Vec::new() }]
        );
    }
}

#[test]
fn the_collector_sleeps_less_the_sooner_something_is_due() {
    let mut session = Session::launched(idle());
    assert_eq!(session.time_to_sleep(), millis(1000));
    session.command(Command::Start(delayed(1200)));
    assert_eq!(session.after(900).time_to_sleep(), millis(300));
    assert_eq!(session.after(400).time_to_sleep(), millis(0));
    session.tick();
    assert_eq!(session.time_to_sleep(), millis(50));
    session.command(Command::Stop);
    assert_eq!(session.time_to_sleep(), millis(1));
    session.gpu_catches_up();
    assert_eq!(session.time_to_sleep(), millis(1000));
}
