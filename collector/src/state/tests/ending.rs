//! Shutdowns, goodbyes, and when a session is over.

use super::harness::*;
use crate::options::{Delivery, Extras, Options, Plan};
use crate::session::protocol::Outcome;
use crate::state::{Action, Command, Ending, Event, Survivors, WindowFile};

const SIGNALLED: &str = "sent signal 15 to 2 processes; `--kill none` leaves the program running";
const GOODBYE: Event<Client> = Event::Goodbye { pid: PROGRAM, client: "program" };
const ANSWER: Action<Client> = Action::AnswerGoodbye("program");
const FORGET: Action<Client> = Action::Forget { pid: PROGRAM };
const SYNC: Action<Client> = Action::WaitUntilWritten;

fn program_ended(was_interrupted: bool) -> Event<Client> {
    Event::ProgramEnded { launcher: LAUNCHER, wait_status: 0, was_interrupted }
}

fn extras(stats: bool, exports: &[&str]) -> Extras {
    Extras { stats, exports: exports.iter().map(|&export| export.into()).collect(), overwrite: false }
}

fn outliving() -> Options {
    planned(Plan { duration: Some(millis(1000)), outlives_program: true, ..Plan::default() })
}

/// A preloaded session that waits for all processes, makes statistics and an export, and has had its goodbye.
fn exiting(plan: Option<Plan>) -> Session {
    let delivery = Delivery { naming: None, extras: Some(extras(true, &["sqlite"])) };
    let mut session = Session::preloaded(Options { waits_for_all: true, delivery, plan, ..idle() });
    assert_eq!(session.send(GOODBYE), NOTHING);
    assert_eq!(session.state.exiting_process(), Some(PROGRAM));
    session
}

fn report(session: &mut Session, others: Option<&str>, is_lifeline_free: bool) -> Actions {
    let window = session.state.window().map(|id| WindowFile { id, name: "file1".into(), is_deleted: false });
    session.send(Event::Survivors(Survivors { others: others.map(Into::into), is_lifeline_free, window }))
}

fn finish_with(extras: Extras) -> Action<Client> {
    Action::Finish { id: FIRST, extras, has_left_out_extras: false, commands: Vec::new() }
}

#[test]
fn shutdown_finishes_the_capture_and_signals_the_program_before_it_replies() {
    let mut session = Session::launched(planned(Plan::default()));
    assert_eq!(
        session.command(Command::Shutdown { signal: Some(libc::SIGTERM) }),
        [close(FIRST, "`cutrace shutdown`")]
    );
    assert_eq!(session.send(Event::GpuProgress { behind: vec![FIRST] }), NOTHING);
    assert_eq!(session.command(Command::Start(Plan::default())), [refusal("session s is shutting down")]);
    assert!(!session.state.is_over(false));
    assert_eq!(
        session.gpu_catches_up(),
        [
            finish(FIRST, &[]),
            Action::Signal { signal: libc::SIGTERM, spared: LAUNCHER },
            Action::RemoveDirectory,
            Action::ReplyLast("cli", Ok(Outcome::saying(SIGNALLED))),
        ]
    );
    assert_eq!(session.state.ending(), Some(Ending::Finish));
}

#[test]
fn a_second_shutdown_takes_the_place_of_the_first_and_may_spare_the_program() {
    let mut session = Session::launched(idle());
    session
        .send(Event::Command { command: Command::Shutdown { signal: Some(libc::SIGKILL) }, client: "first" });
    assert_eq!(
        session.command(Command::Shutdown { signal: None }),
        [Action::Reply("first", Ok(Outcome::default()))]
    );
    let outcome = Outcome::saying("the session has ended; its program runs on untraced");
    assert_eq!(session.gpu_catches_up(), [Action::RemoveDirectory, Action::ReplyLast("cli", Ok(outcome))]);
    assert!(session.state.is_over(false));
}

#[test]
fn a_duration_signals_the_program_once_unless_kill_is_none() {
    let plan = Plan { duration: Some(millis(100)), duration_shuts_down: true, ..Plan::default() };
    let signalled = vec![Action::Signal { signal: libc::SIGTERM, spared: 0 }, say(SIGNALLED)];
    for (kill, expected) in [(Some(libc::SIGTERM), signalled), (None, NOTHING)] {
        let mut session = Session::preloaded(Options { kill, ..planned(plan.clone()) });
        session.after(100).tick();
        assert_eq!(session.gpu_catches_up()[1..], expected);
        assert_eq!(session.gpu_catches_up(), NOTHING);
        assert_eq!(session.state.ending(), None);
        assert_eq!(session.command(Command::Start(Plan::default()))[0], prepare());
    }
}

#[test]
fn stop_before_the_duration_shuts_nothing_down() {
    let mut session = Session::launched(planned(Plan {
        duration: Some(millis(100)),
        duration_shuts_down: true,
        ..Plan::default()
    }));
    session.command(Command::Stop);
    assert_eq!(session.after(100).tick(), NOTHING);
    assert_eq!(session.gpu_catches_up(), [finish(FIRST, &["cli"])]);
}

#[test]
fn a_session_ends_with_its_program_unless_it_waits_for_all() {
    for waits_for_all in [false, true] {
        let mut session = Session::preloaded(Options { waits_for_all, ..idle() });
        session.send(Event::ProcessEnded { pid: CHILD, has_images: true });
        assert!(!session.state.is_over(false));
        session.send(Event::ProcessEnded { pid: PROGRAM, has_images: true });
        assert_eq!(session.state.is_over(false), !waits_for_all);
        assert!(session.state.is_over(true));
    }
}

#[test]
fn a_launched_program_has_ended_only_when_its_launcher_says_so() {
    let mut session = Session::launched(idle());
    session.send(Event::ProcessEnded { pid: PROGRAM, has_images: false });
    assert!(!session.state.is_over(false));
    session.send(program_ended(false));
    assert!(session.state.is_over(false));
}

#[test]
fn a_window_that_outlives_the_program_keeps_the_session_to_its_end() {
    let mut session = Session::launched(outliving());
    session.send(program_ended(false));
    assert!(!session.state.is_over(true));
    session.after(1000).tick();
    assert!(session.state.is_over(true));
}

#[test]
fn ctrl_c_ends_a_window_that_would_outlive_the_program() {
    let mut session = Session::launched(outliving());
    session.send(program_ended(true));
    assert!(session.state.is_over(false));
}

#[test]
fn a_front_end_that_leaves_is_forgotten_and_the_end_is_awaited_eagerly() {
    let mut session = Session::launched(idle());
    assert_eq!(
        session.command(Command::Leave { pid: LAUNCHER }),
        [Action::Forget { pid: LAUNCHER }, Action::Reply("cli", Ok(Outcome::default()))]
    );
    assert_eq!(session.after(299).time_to_sleep(), millis(1));
    assert_eq!(session.after(1).time_to_sleep(), millis(1000));
}

#[test]
fn only_a_deserted_preloaded_session_reports_that_it_is_ending() {
    assert!(Session::preloaded(idle()).status_with(0, true).is_ending);
    assert!(!Session::preloaded(idle()).status_with(0, false).is_ending);
    assert!(!Session::preloaded(idle()).status_with(1, true).is_ending);
    assert!(!Session::preloaded(outliving()).status_with(0, true).is_ending);
    assert!(!Session::launched(idle()).status_with(0, true).is_ending);
}

#[test]
fn an_abandoned_session_is_over_at_once() {
    let mut session = Session::launched(outliving());
    assert_eq!(session.send(Event::Abandon), NOTHING);
    assert_eq!((session.state.ending(), session.state.is_over(false)), (Some(Ending::Abandon), true));
}

#[test]
fn finish_gives_the_last_lines_to_its_sender_only_under_a_bare_preload() {
    for (mut session, expected) in [
        (Session::preloaded(idle()), vec![Action::AnswerGoodbye("sender")]),
        (Session::launched(idle()), NOTHING),
    ] {
        assert_eq!(
            session.send(Event::Finish { pid: CHILD, client: "sender" }),
            [Action::Forget { pid: CHILD }]
        );
        assert_eq!(session.state.ending(), Some(Ending::Finish));
        assert_eq!(session.send(Event::Ended), expected);
    }
}

#[test]
fn a_goodbye_ends_a_session_that_does_not_wait_and_is_answered_last() {
    let mut session = Session::preloaded(planned(Plan::default()));
    assert_eq!(session.send(GOODBYE), [FORGET]);
    assert_eq!(session.state.ending(), Some(Ending::Finish));
    assert_eq!(session.send(Event::Ending), NOTHING);
    assert_eq!(session.stop_recording(), [finish(FIRST, &[])]);
    assert_eq!(session.send(Event::Ended), [ANSWER]);
}

#[test]
fn a_lone_program_gets_its_summary_and_extras_as_it_exits() {
    let mut session = exiting(Some(Plan::default()));
    let describe = Action::Describe { id: FIRST, line: None, extras: extras(true, &["sqlite"]) };
    assert_eq!(report(&mut session, None, true), [SYNC, describe, ANSWER]);
    assert_eq!((session.state.exiting_process(), session.state.ending()), (None, None));
    assert_eq!(session.stop_recording(), [finish_with(extras(false, &[]))]);
    assert_eq!(session.send(Event::Ended), NOTHING);
}

#[test]
fn a_program_that_leaves_children_gets_their_names_and_its_export_waits() {
    let mut session = exiting(Some(Plan::default()));
    let line = Some("recording to file1 goes on until these end: sleep (12)".into());
    assert_eq!(
        report(&mut session, Some("sleep (12)"), false),
        [SYNC, Action::Describe { id: FIRST, line, extras: extras(true, &[]) }, ANSWER]
    );
    assert_eq!(session.stop_recording(), [finish_with(extras(false, &["sqlite"]))]);
}

#[test]
fn a_goodbye_waits_500_ms_for_a_fork_that_has_not_joined() {
    let mut session = exiting(Some(Plan::default()));
    assert_eq!(report(session.after(499), None, false), NOTHING);
    assert_eq!(session.time_to_sleep(), millis(1));
    assert_eq!(
        report(session.after(1), None, false),
        [SYNC, Action::Describe { id: FIRST, line: None, extras: extras(true, &[]) }, ANSWER]
    );
    assert_eq!(session.stop_recording(), [finish_with(extras(false, &["sqlite"]))]);
}

#[test]
fn a_goodbye_that_still_waits_is_answered_when_the_session_ends() {
    assert_eq!(exiting(None).send(Event::Ended), [ANSWER]);
}

#[test]
fn a_program_whose_trace_was_deleted_waits_for_it_to_be_restored() {
    let mut session = exiting(Some(Plan::default()));
    let window = Some(WindowFile { id: FIRST, name: "file1".into(), is_deleted: true });
    assert_eq!(
        session.send(Event::Survivors(Survivors { others: None, is_lifeline_free: true, window })),
        [SYNC, FORGET]
    );
    assert_eq!(session.state.ending(), Some(Ending::Finish));
    assert_eq!(session.send(Event::Ended), [ANSWER]);
}

#[test]
fn a_program_is_told_that_its_window_outlives_it() {
    let mut session = Session::preloaded(outliving());
    session.send(GOODBYE);
    assert_eq!(
        report(&mut session, None, true),
        [SYNC, say("recording to file1 goes on, because of --stop-on-exit=false"), ANSWER]
    );
    assert!(!session.state.is_over(true));
}

#[test]
fn with_no_window_a_goodbye_names_the_survivors_or_ends_the_session() {
    assert_eq!(
        report(&mut exiting(None), Some("sleep (12)"), false),
        [SYNC, say("session s goes on until these end: sleep (12)"), ANSWER]
    );
    assert_eq!(
        report(exiting(None).after(500), None, false),
        [SYNC, say("session s goes on until these end: the program's children"), ANSWER]
    );

    let mut session = exiting(None);
    assert_eq!(report(&mut session, None, true), [SYNC, FORGET]);
    assert_eq!(session.stop_recording(), [say("session s has ended with no trace: no capture was started")]);
    assert_eq!(session.send(Event::Ended), [ANSWER]);
}

#[test]
fn a_session_that_its_launcher_cannot_reach_ends_with_the_program() {
    let gone = || Event::ProcessEnded { pid: PROGRAM, has_images: false };
    for events in [[gone(), Event::Unreachable], [Event::Unreachable, gone()]] {
        let mut session = Session::launched(idle());
        let mut actions = Vec::new();
        for event in events {
            assert!(!session.state.is_over(false));
            actions.extend(session.send(event));
        }
        assert_eq!(actions, [Action::Forget { pid: LAUNCHER }]);
        assert!(session.state.is_over(false));
    }
}

#[test]
fn to_give_way_a_flight_recorder_dumps_once_and_the_session_ends() {
    let mut session = Session::launched(flight());
    let actions = session.send(Event::GiveWay { cause: "no memory" });
    assert!(matches!(&actions[0], Action::OpenDump(dump) if dump.cause == "no memory"));
    assert_eq!(session.send(Event::GiveWay { cause: "no memory" }), NOTHING);
    assert!(session.state.is_over(false));
}

#[test]
fn to_give_way_a_capture_is_finished_without_its_summary() {
    let mut options = planned(Plan::default());
    options.delivery.extras = Some(Extras { stats: true, ..Extras::default() });
    let mut session = Session::launched(options);
    session.send(Event::GiveWay { cause: "no memory" });
    let extras = Extras::default();
    let finish = Action::Finish { id: FIRST, extras, has_left_out_extras: true, commands: Vec::new() };
    assert_eq!(session.stop_recording(), [finish]);
}
