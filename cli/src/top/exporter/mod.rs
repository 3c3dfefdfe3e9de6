//! Serves a session's figures to Prometheus.

mod family;
mod listener;
mod series;

use std::io;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use tiny_http::{Header, Method, Request, Response, Server};

pub use self::listener::{Background, Listener};
use self::series::Series;
use super::follower::Follower;

/// Returns when the session has ended.
pub fn serve(listener: Listener, follower: Follower) -> Result<()> {
    let series = Arc::new(Mutex::new(Series::new(&follower.session().about.name)?));
    let server = Server::from_listener(listener.socket, None).map_err(|error| anyhow!(error))?;
    let served = series.clone();
    std::thread::Builder::new().spawn(move || {
        for request in server.incoming_requests() {
            let series = served.clone();
            // A reader that stalls must not hold up the next.
            let _ = std::thread::Builder::new().spawn(move || answer(request, &series));
        }
    })?;
    for update in follower.saying_problems() {
        series.lock().add(&update)?;
    }
    Ok(())
}

fn answer(request: Request, series: &Mutex<Series>) -> io::Result<()> {
    let path = request.url().split('?').next().unwrap_or_default();
    let (status, body) = match request.method() {
        _ if path != "/metrics" => (404, "The figures are at /metrics.\n".into()),
        Method::Get | Method::Head => (200, series.lock().exposition().map_err(io::Error::other)?),
        _ => (405, String::new()),
    };
    let content_type = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    let response = Response::from_data(body).with_status_code(status);
    request.respond(response.with_header(content_type.expect("it is ASCII")))
}
