//! A device's clock, which the driver shows only as the time between two events.
//!
//! That time is a 32-bit float of milliseconds, with a step of 62 µs after ten minutes. So work is measured
//! from a recent reference event, in a stream of our own, and each reference from the one before.

use core::time::Duration;

use cutrace_ffi::cuda::{CuResult, ERROR_NOT_READY, STREAM_NON_BLOCKING, Stream};

use super::event::{Event, create_event, record};
use crate::gpu::clock::{Reading, new_clock};
use crate::gpu::driver::{call, query};
use crate::runtime::thread::Thread;
use crate::sys::kernel;

/// Far enough from 0 for work that came before the first reference.
const ORIGIN_NANOS: u64 = 1 << 50;
/// The first event after a pause takes several times as long as the next.
const ATTEMPTS: usize = 3;
/// How long an event may have been reached before a query shows it.
const VISIBLE_WITHIN: Duration = Duration::from_micros(2);
const SPIN: Duration = Duration::from_micros(200);
const POLL_INTERVAL: Duration = Duration::from_micros(50);
/// Our stream may share a hardware queue with a busy one.
const MAX_WAIT: Duration = Duration::from_millis(20);

/// Negative if `to` came first.
fn nanos_between(from: Event, to: Event) -> Result<i64, CuResult> {
    // SAFETY: the events are ours, and their context is alive while its clock is used.
    let millis =
        unsafe { query(|out| call!(cuEventElapsedTime(out => *mut f32, from => Event, to => Event))) }?;
    // This rounds without a call.
    let nanos = f64::from(millis) * 1e6;
    Ok((nanos + 0.5f64.copysign(nanos)) as i64)
}

pub struct EventTimes {
    pub start: u64,
    pub duration: u64,
    /// What the floats may have lost.
    pub rounding: u64,
}

pub struct DeviceClock {
    pub id: u64,
    stream: usize,
    reference: Event,
    /// `None` until the first reference has been reached.
    reference_nanos: Option<u64>,
    next_reference: Event,
    /// While `next_reference` is on its way: the earliest ticks at which it can be reached.
    awaited_since: Option<u64>,
}

impl DeviceClock {
    /// # Safety
    /// A context is current, and outlives every use of the clock.
    pub unsafe fn new(thread: &Thread) -> Result<Self, CuResult> {
        // SAFETY: the caller's promise.
        let mut clock = unsafe {
            Self {
                id: new_clock(),
                stream: query(|out| call!(cuStreamCreate(out => *mut usize, STREAM_NON_BLOCKING => u32)))?,
                reference: create_event()?,
                reference_nanos: None,
                next_reference: create_event()?,
                awaited_since: None,
            }
        };
        clock.synchronise(thread)?;
        Ok(clock)
    }

    /// Takes a new reference if the device lets it, and tells the collector when that was.
    pub fn synchronise(&mut self, thread: &Thread) -> Result<(), CuResult> {
        let mut readings = Vec::new();
        while readings.len() < ATTEMPTS
            && let Some(reading) = self.advance(thread)?
        {
            readings.push(reading);
        }
        if let Some(best) = readings.iter().min_by_key(|reading| reading.width()) {
            best.write(thread, self.id);
        }
        Ok(())
    }

    fn advance(&mut self, thread: &Thread) -> Result<Option<Reading>, CuResult> {
        let (event, start) = (self.next_reference, thread.now());
        let mut earliest = match self.awaited_since.take() {
            Some(earliest) => earliest,
            // SAFETY: both are ours.
            None => unsafe { record(event, self.stream as Stream) }.map(|()| start)?,
        };
        loop {
            let asked_at = thread.now();
            // SAFETY: it is ours.
            match unsafe { call!(cuEventQuery(event => Event)) } {
                Ok(()) => break,
                Err(ERROR_NOT_READY) => {
                    earliest = earliest.max(asked_at.saturating_sub(thread.ticks_in(VISIBLE_WITHIN)))
                }
                Err(error) => return Err(error),
            }
            if asked_at > start + thread.ticks_in(MAX_WAIT) {
                self.awaited_since = Some(earliest);
                return Ok(None);
            } else if asked_at > start + thread.ticks_in(SPIN) {
                kernel::sleep(POLL_INTERVAL);
            }
        }
        let latest = thread.now();
        let nanos = match self.reference_nanos {
            Some(nanos) => nanos.wrapping_add_signed(nanos_between(self.reference, event)?),
            None => ORIGIN_NANOS,
        };
        core::mem::swap(&mut self.reference, &mut self.next_reference);
        self.reference_nanos = Some(nanos);
        Ok(Some(Reading { nanos, earliest, latest }))
    }

    pub fn has_reference(&self) -> bool {
        self.reference_nanos.is_some()
    }

    pub fn time(&self, [start, end]: [Event; 2]) -> Result<EventTimes, CuResult> {
        let reference_nanos = self.reference_nanos.ok_or(ERROR_NOT_READY)?;
        let (to_end, duration) = (nanos_between(self.reference, end)?, nanos_between(start, end)?.max(0));
        Ok(EventTimes {
            start: reference_nanos.wrapping_add_signed(to_end - duration),
            duration: duration as u64,
            rounding: (to_end.unsigned_abs() + duration as u64) >> (f32::MANTISSA_DIGITS - 1),
        })
    }
}
