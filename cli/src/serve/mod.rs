//! The process in which the Python package reads traces. So no reading holds the GIL, an interruption can end one at
//! once, and a lack of memory does not end the notebook.
//!
//! Each request is a line of JSON on stdin. If its answer is a table, stdout gets the line `table` and a stream of Arrow.
//! Every answer then ends with a line of JSON, which has `value`, `text` and `warnings`, or else `error` and `message`.
//! This is private to the package, which python/cutrace/_worker.py is the other end of.

mod answers;
mod request;
mod shelf;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::thread;

use anyhow::{Result, ensure};
use serde_json::json;

use self::shelf::{CannotOpen, Shelf};
use crate::messages::Misuse;
use crate::{files, memory};

/// It changes with the requests and the answers.
const PROTOCOL: u32 = 1;
const PIPE_BYTES: usize = 1 << 20;

pub fn run(protocol: u32) -> Result<()> {
    ensure!(
        protocol == PROTOCOL,
        "this command and the Python package are of different versions; install the package again"
    );
    // Rust's own stdout would search each table for the ends of lines.
    let mut out = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let _ = rustix::pipe::fcntl_setpipe_size(out.get_ref(), PIPE_BYTES);
    let (sender, requests) = crossbeam_channel::unbounded();
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = sender.send(line);
        }
        // Python has gone, perhaps in the middle of a query that would never end.
        files::remove_partial();
        std::process::exit(0);
    });
    let shelf = Shelf::default();
    for line in requests {
        // By way of a value, so that no message points into the line.
        let request = serde_json::from_str(&line)
            .and_then(serde_json::from_value)
            .map_err(|error| Misuse(error.into()).into());
        let ending = match request.and_then(|request| answers::answer(request, &shelf, &mut out)) {
            Ok(ending) => json!(ending),
            Err(error) => {
                let kind = if error.is::<CannotOpen>() {
                    "open"
                } else if error.is::<Misuse>() {
                    "usage"
                } else {
                    "other"
                };
                json!({"error": kind, "message": format!("{error:#}")})
            }
        };
        writeln!(out, "{ending}")?;
        out.flush()?;
        memory::give_back();
    }
    Ok(())
}
