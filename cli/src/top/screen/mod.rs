//! The view in the terminal. Other threads talk to the session, so the keys work even if it does not answer.

mod draw;
mod panels;
mod terminal;
#[cfg(test)]
mod tests;
mod view;

use std::panic::resume_unwind;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::TryRecvError;
use cutrace_collector::session::client::Session;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use self::terminal::Screen;
use self::view::{PANELS, View};
use super::follower::{Ending, Follower};
use super::save::save;
use crate::messages::say;

/// How often the other threads' news is looked for.
const TICK: Duration = Duration::from_millis(50);
const PAGE: isize = 10;

enum Request {
    Quit,
    Save,
}

pub fn show(follower: Follower, most_updates: u64) -> Result<Ending> {
    let screen = Screen::take().context("cannot use the terminal; `-f json` needs none")?;
    let mut saving = None;
    let ending = show_on(screen, follower, most_updates, &mut saving);
    // Ending now would leave half a file.
    if let Some(saving) = saving {
        say(&outcome_of(saving));
    }
    ending
}

fn show_on(
    mut screen: Screen,
    follower: Follower,
    mut updates_left: u64,
    saving: &mut Option<JoinHandle<String>>,
) -> Result<Ending> {
    let (mut view, directory) =
        (View::new(follower.session().about.name.clone()), follower.session().directory.clone());
    // A terminal that falls behind holds the follower up, so updates cannot pile up.
    let (sender, updates) = crossbeam_channel::bounded(1);
    let following =
        Builder::new().spawn(move || follower.into_iter().try_for_each(|update| sender.send(update).ok()))?;
    let mut has_changed = true;
    loop {
        if std::mem::take(&mut has_changed) {
            screen.draw(|frame| draw::draw(&view, frame))?;
        }
        for event in screen.events(TICK)? {
            has_changed = true;
            let Event::Key(key) = event else { continue };
            match obey(key, &mut view) {
                Some(Request::Quit) => return Ok(Ending::ByRequest),
                Some(Request::Save) if saving.is_none() => {
                    let directory = directory.clone();
                    *saving = Some(Builder::new().spawn(move || save_and_describe(Session::at(directory)))?);
                    view.message = Some("saving".into());
                }
                Some(Request::Save) | None => {}
            }
        }
        if let Some(saved) = saving.take_if(|saving| saving.is_finished()) {
            (view.message, has_changed) = (Some(outcome_of(saved)), true);
        }
        match updates.try_recv() {
            // The last update has had its second on the screen.
            Ok(_) if updates_left == 0 => return Ok(Ending::ByRequest),
            Ok(Ok(update)) => {
                view.add(update);
                updates_left -= 1;
            }
            Ok(Err(problem)) => view.problem = Some(format!("{problem:#}")),
            Err(TryRecvError::Empty) => continue,
            Err(TryRecvError::Disconnected) => {
                following.join().unwrap_or_else(|panic| resume_unwind(panic));
                return Ok(Ending::WithSession);
            }
        }
        has_changed = true;
    }
}

fn obey(key: KeyEvent, view: &mut View) -> Option<Request> {
    view.message = None;
    match key.code {
        KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Some(Request::Quit),
        KeyCode::Char(_) if key.modifiers.contains(KeyModifiers::CONTROL) => {}
        KeyCode::Char('q') => return Some(Request::Quit),
        KeyCode::Char('s') => return Some(Request::Save),
        KeyCode::Char(digit @ '1'..='9') => {
            view.zoom(Some(digit as usize - '1' as usize).filter(|&panel| panel < PANELS));
        }
        KeyCode::Esc => view.zoom(None),
        KeyCode::Up => view.scroll_by(-1),
        KeyCode::Down => view.scroll_by(1),
        KeyCode::PageUp => view.scroll_by(-PAGE),
        KeyCode::PageDown => view.scroll_by(PAGE),
        _ => {}
    }
    None
}

fn save_and_describe(session: Option<Session>) -> String {
    match session.context("cannot save: the session has ended").and_then(|session| save(&session)) {
        Ok(path) => format!("wrote {0}; `cutrace analyze {0}` reads it", path.display()),
        Err(error) => format!("{error:#}"),
    }
}

fn outcome_of(saving: JoinHandle<String>) -> String {
    saving.join().unwrap_or_else(|panic| resume_unwind(panic))
}
