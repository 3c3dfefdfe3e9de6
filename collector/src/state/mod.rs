//! The session's state machine. It does no I/O and reads no clock: it takes an [`Event`] and the time, and returns
//! the [`Action`]s that follow.
//!
//! This file routes each event to the part that it concerns: the plan and its windows, the flight recorder's dumps,
//! the life of each capture, a shutdown, or the session's end.

mod action;
mod captures;
mod defaults;
mod dumps;
mod event;
mod exit;
mod plan;
mod program;
mod schedule;
mod shutdown;
mod step;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use cutrace_ffi::wire::window::Answer;
use cutrace_format::writer::FileId;

pub use self::action::{Action, Dump, NeverOpened};
use self::captures::{Captures, Requester};
use self::defaults::Defaults;
use self::dumps::Dumps;
pub use self::event::{Call, Command, Event, OpenedWindow, Survivors, WindowFile};
pub use self::exit::Ending;
use self::exit::Exit;
use self::plan::PlanRunner;
use self::program::Program;
pub use self::program::Starter;
use self::shutdown::Shutdown;
use self::step::Step;
use crate::diagnostics;
use crate::options::{Options, Plan};
use crate::session::protocol::{Outcome, State, Status};

const RECORDING_SLEEP: Duration = Duration::from_millis(50);
/// While nothing is captured, only the end of a process comes without a ring of the doorbell.
const IDLE_SLEEP: Duration = Duration::from_secs(1);
/// When a file is about to be finished, somebody may be waiting to read it.
const EAGER_SLEEP: Duration = Duration::from_millis(1);
/// For how long after a process has left the end of the session is expected.
const EAGER_FOR: Duration = Duration::from_millis(300);

/// `C` is a client's connection. The machine keeps one for as long as its client must wait, and closes it by
/// dropping it.
pub struct SessionState<C> {
    options: Options,
    program: Program,
    defaults: Defaults,
    captures: Captures<C>,
    shutdown: Shutdown<C>,
    router: Router<C>,
}

/// The parts that act on events. Each is lent the others of [`SessionState`] as a [`Step`].
struct Router<C> {
    plan: PlanRunner<C>,
    dumps: Dumps<C>,
    exit: Exit<C>,
    started_at: Instant,
    eager_until: Instant,
}

impl<C> SessionState<C> {
    pub fn new(options: Options, starter: Starter, now: Instant) -> Self {
        Self {
            program: Program::new(starter),
            defaults: Defaults::new(options.delivery.clone()),
            captures: Captures::new(),
            shutdown: Shutdown::new(options.attach.is_some()),
            router: Router {
                plan: PlanRunner::new(),
                dumps: Dumps::new(),
                exit: Exit::new(),
                started_at: now,
                eager_until: now,
            },
            options,
        }
    }

    #[must_use]
    pub fn handle(&mut self, event: Event<C>, now: Instant) -> Vec<Action<C>> {
        let Self { options, program, defaults, captures, shutdown, router } = self;
        let mut step = Step { now, options, program, defaults, captures, shutdown, actions: Vec::new() };
        let awaited_before = router.plan.awaited_holder();
        router.route(event, &mut step);
        let awaited = router.plan.awaited_holder();
        if awaited != awaited_before {
            // It comes first, so that whoever gets a reply finds the hooks told already.
            step.actions.insert(0, Action::AwaitHolder(awaited));
        }
        step.actions
    }

    /// How the session is to end, once that has been asked for.
    pub fn ending(&self) -> Option<Ending> {
        if self.shutdown.has_ended_session() { Some(Ending::Finish) } else { self.router.exit.ending() }
    }

    /// `is_deserted` tells that no process is left, and that nothing is left to drain.
    pub fn is_over(&self, is_deserted: bool) -> bool {
        let ends_with_program = self.program.has_ended() && !self.options.waits_for_all;
        self.ending().is_some() || (is_deserted || ends_with_program) && !self.router.plan.outlives_program()
    }

    /// How long the collector may sleep if the doorbell does not ring.
    pub fn time_to_sleep(&self, now: Instant) -> Duration {
        let is_recording = self.options.flight.is_some() || !self.captures.is_empty();
        let usual = if now < self.router.eager_until || self.captures.is_any_ending() {
            EAGER_SLEEP
        } else if is_recording || self.program.has_ended() {
            RECORDING_SLEEP
        } else {
            IDLE_SLEEP
        };
        self.router.plan.deadline().map_or(usual, |deadline| usual.min(deadline - now))
    }

    /// The plan's window, while one is open.
    pub fn window(&self) -> Option<FileId> {
        self.router.plan.window()
    }

    /// The process whose goodbye waits for an [`Event::Survivors`].
    pub fn exiting_process(&self) -> Option<u32> {
        self.router.exit.exiting_process()
    }

    /// The children that each wait for an [`Event::DeathChecked`].
    pub fn unexplained_deaths(&self) -> Vec<u32> {
        self.router.dumps.unexplained_deaths()
    }
}

impl<C> Router<C> {
    fn route(&mut self, event: Event<C>, step: &mut Step<C>) {
        match event {
            Event::Begin => self.plan.begin(step),
            Event::Command { command, client } => self.route_command(command, client, step),
            Event::Call { call, pid, client } => self.route_call(call, pid, client, step),

            Event::Attaching { pid, has_images } => {
                self.identify_program(pid, step);
                self.plan.release_process(pid, has_images, step);
            }
            Event::ImageEnded { pid, label, fate } => self.dumps.image_ended(pid, label, fate, step),
            Event::ProcessEnded { pid, has_images } => {
                step.program.note_process_ended(pid);
                self.plan.release_process(pid, has_images, step);
            }
            Event::DeathChecked { pid, signal, is_last_chance } => {
                self.dumps.death_checked(pid, signal, is_last_chance, step);
            }

            Event::ProgramForked { pid } => {
                step.program.expect_launcher_report();
                self.identify_program(pid, step);
            }
            Event::ProgramEnded { launcher, wait_status, was_interrupted } => {
                step.program.note_ended();
                self.dumps.note_program_status(wait_status);
                if was_interrupted {
                    // After Ctrl-C nobody wants to wait for the rest of a duration.
                    self.plan.end_with_program();
                }
                self.leave(launcher, step);
            }
            Event::Goodbye { pid, client } if step.options.waits_for_all || self.plan.outlives_program() => {
                self.exit.defer_goodbye(pid, client, step.now);
            }
            Event::Goodbye { pid, client } => self.exit.finish_with(pid, client, step),
            Event::Survivors(survivors) => {
                self.eager_until = step.now + EAGER_FOR;
                self.exit.answer_goodbye(survivors, self.plan.outlives_program(), step);
            }
            Event::Finish { pid, client } => {
                // A launcher hears the last lines as a listener.
                self.exit.finish(pid, step.program.is_bare_preload().then_some(client), step);
            }
            Event::Attached { result: Ok(()), client } => {
                // From now on the session lasts as long as its processes, or until it is told to leave them.
                self.leave(step.program.starter().pid(), step);
                self.plan.begin_attached(client, step);
            }
            Event::Attached { result: Err(why), client } => {
                step.emit(Action::Reply(client, Err(why)));
                self.exit.abandon();
            }
            Event::Detach { cause } => {
                self.plan.stop(cause, None, step);
                step.shutdown.request_by_plan(None);
            }
            Event::Abandon => self.exit.abandon(),
            Event::Unreachable => {
                step.program.expect_no_report();
                if let Some(launcher) = step.program.starter().launcher() {
                    step.emit(Action::Forget { pid: launcher });
                }
            }
            Event::GiveWay { .. } if self.exit.ending().is_some() => step.captures.is_giving_way = true,
            Event::GiveWay { cause } => {
                step.captures.is_giving_way = true;
                self.dumps.dump_crash(cause.into(), true, step);
                self.exit.finish(step.program.starter().launcher().unwrap_or(0), None, step);
            }

            Event::Tick => self.plan.tick(step),
            Event::Alarms { alarms, dropped, drained_at } => {
                self.dumps.handle_alarms(alarms, dropped, drained_at, step)
            }
            Event::Drained => {
                self.dumps.dump_if_program_failed(step);
                step.captures.close_due_dumps(step.now, &mut step.actions);
            }
            Event::GpuProgress { behind } => {
                let threads = step.captures.finish_closed(&behind, step.now, &mut step.actions);
                shut_down_and_answer(threads, step);
            }

            Event::FilesPrepared(result) => self.plan.files_prepared(result, step),
            Event::WindowOpened(result) => self.plan.window_opened(result, step),
            Event::DumpOpened(result) => self.dumps.dump_opened(result, step),
            Event::Signalled { processes } => step.shutdown.note_signalled(processes, &mut step.actions),

            Event::Ending => self.plan.end(step),
            Event::RecordingStopped { unseen_triggers, dropped_alarms } => {
                let threads = step.captures.finish_all(&mut step.actions);
                shut_down_and_answer(threads, step);
                print_summary(&unseen_triggers, self.dumps.unreported() + dropped_alarms, step);
            }
            Event::Ended => self.exit.release_listener(step),
        }
    }

    fn route_command(&mut self, command: Command, client: C, step: &mut Step<C>) {
        match command {
            Command::Start(plan) => {
                self.plan.start(plan, "`cutrace start`".into(), Requester::Command(client), step)
            }
            Command::Stop => {
                self.plan.stop("`cutrace stop`".into(), Some(Requester::Command(client)), step);
                // An attach lasts only as long as its own capture.
                if step.options.attach.is_some() && step.options.plan.is_some() {
                    step.shutdown.request_by_plan(None);
                }
            }
            Command::Dump(delivery) => {
                self.dumps.request(delivery, "`cutrace dump` asked".into(), Requester::Command(client), step);
            }
            Command::Shutdown { signal } => {
                self.plan.stop("`cutrace shutdown`".into(), None, step);
                step.shutdown.request_by_command(signal, client, &mut step.actions);
            }
            Command::Status { running_images, is_lifeline_free } => {
                let status = Some(self.status(running_images, is_lifeline_free, step));
                step.emit(Action::Reply(client, Ok(Outcome { status, ..Outcome::default() })));
            }
            Command::Leave { pid } => {
                self.leave(pid, step);
                step.emit(Action::Reply(client, Ok(Outcome::default())));
            }
        }
    }

    fn route_call(&mut self, call: Call, pid: u32, client: C, step: &mut Step<C>) {
        match call {
            Call::Hold { ticket } => self.plan.hold(pid, ticket, client, step),
            Call::Release { ticket } => self.plan.release(pid, ticket, client, step),
            Call::Start { name } => {
                let plan = Plan { delivery: step.defaults.delivery_named(name), ..Plan::default() };
                self.plan.start(
                    plan,
                    format!("cutrace_start() in process {pid}"),
                    Requester::Thread(client),
                    step,
                );
            }
            Call::Stop => {
                self.plan.stop(
                    format!("cutrace_stop() in process {pid}"),
                    Some(Requester::Thread(client)),
                    step,
                );
            }
            Call::Dump { name } => {
                let delivery = step.defaults.delivery_named(name);
                let cause = format!("process {pid} called cutrace_dump()");
                self.dumps.request(delivery, cause, Requester::Thread(client), step);
            }
        }
    }

    fn identify_program(&mut self, pid: u32, step: &mut Step<C>) {
        if step.program.identify(pid) {
            self.plan.program_identified(step);
        }
    }

    fn leave(&mut self, pid: u32, step: &mut Step<C>) {
        self.eager_until = step.now + EAGER_FOR;
        step.emit(Action::Forget { pid });
    }

    fn status(&self, running_images: usize, is_lifeline_free: bool, step: &Step<C>) -> Status {
        let without_plan =
            if step.options.flight.is_some() { State::FlightRecorder } else { State::Launched };
        let is_deserted = running_images == 0 && is_lifeline_free;
        Status {
            state: self.plan.state().unwrap_or(without_plan),
            seconds: (step.now - self.started_at).as_secs(),
            pid: step.program.pid(),
            processes: running_images,
            is_ending: is_deserted && step.program.is_bare_preload() && !self.plan.outlives_program(),
        }
    }
}

/// A thread that has closed the last window is answered only after its program has been signalled, so that the
/// program does not run on past its range.
fn shut_down_and_answer<C>(threads: Vec<C>, step: &mut Step<C>) {
    if step.captures.is_empty() {
        step.shutdown.carry_out(step.program.starter().launcher(), &mut step.actions);
    }
    for thread in threads {
        step.emit(Action::Answer(thread, Answer::Done));
    }
}

/// Tells the user what no trace does.
fn print_summary<C>(unseen_triggers: &[String], skipped_dumps: u64, step: &mut Step<C>) {
    for range in unseen_triggers {
        step.say(format!(
            "--trigger never saw a range `{range}`; check its name and its domain, and that the domain is recorded"
        ));
    }
    if skipped_dumps > 0 {
        step.say(diagnostics::windows::dumps_skipped(skipped_dumps).text);
    }
    if !step.captures.has_finished_any() {
        let why = match step.options.flight {
            Some(_) => "nothing set off a dump, and `cutrace dump` was not run",
            None => "no capture was started",
        };
        step.say(format!("session {} has ended with no trace: {why}", step.options.name));
    }
}
