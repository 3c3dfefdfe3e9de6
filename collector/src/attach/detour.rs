//! Has a paused thread call functions, and then go on exactly as it would have.
//!
//! No code is put into the process. The thread's state is first written to its stack as a signal frame, and each function
//! returns to the system call that restores such a frame. We catch the thread at that call's entry, and restore it
//! ourselves, because the kernel would forget the deadline of an interrupted sleep. If we are killed, the call goes through.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::inspect::{Paused, Registers, SIGRETURN, SignalFrame, Stop, VectorState};
use crate::observe::proc::StatusFile;

/// Room above the frame for the functions' arguments and results.
const DATA_BYTES: u64 = 256;

/// What a detour needs to know about the process.
#[derive(Clone, Copy)]
pub struct Anchors {
    /// The address of [`SIGRETURN`].
    pub sigreturn: u64,
    /// How far errno lies from a thread's pointer.
    pub errno_offset: u64,
    /// The same for the state of `dlerror`, which `dlopen` frees. The inner one of an older glibc leaves it alone.
    pub dlerror_offset: Option<u64>,
}

pub struct Detour<'a> {
    paused: &'a Paused,
    memory: &'a File,
    sigreturn: u64,
    vectors: VectorState,
    mask: u64,
    /// The address and the bytes of each of libc's variables that the program could find changed.
    variables: Vec<(u64, Vec<u8>)>,
    frame: SignalFrame,
    /// The address of [`DATA_BYTES`] that the caller may use.
    pub data: u64,
}

/// A blocked fault would kill the process without running the program's handler.
fn all_but_faults() -> u64 {
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
    !faults.iter().fold(0, |mask, signal| mask | 1 << (signal - 1))
}

impl<'a> Detour<'a> {
    /// Runs `work`, and then restores the thread, whatever that has returned.
    pub fn take<T>(
        paused: &'a Paused,
        memory: &'a File,
        anchors: Anchors,
        work: impl FnOnce(&Self) -> T,
    ) -> io::Result<T> {
        let (tracee, registers) = (&paused.tracee, paused.registers.after_detour(paused.interrupted));
        let (vectors, mask) = (VectorState::read(tracee)?, tracee.signal_mask()?);
        let thread = registers.thread_pointer(tracee)?;
        let dlerror = anchors.dlerror_offset.map(|offset| thread.wrapping_add(offset));
        let mut variables = vec![(thread.wrapping_add(anchors.errno_offset), vec![0; size_of::<i32>()])];
        variables.extend(dlerror.map(|address| (address, vec![0; size_of::<u64>()])));
        for (address, bytes) in &mut variables {
            memory.read_exact_at(bytes, *address)?;
        }
        let data = (registers.free_stack() - DATA_BYTES) & !15;
        let frame = registers.signal_frame(&vectors, mask, data, anchors.sigreturn);
        memory.write_all_at(&frame.bytes, frame.start)?;

        let detour =
            Self { paused, memory, sigreturn: anchors.sigreturn, vectors, mask, variables, frame, data };
        // From here on the thread would find its way back alone, which also restores its mask.
        registers
            .calling(detour.sigreturn, [0; 3], &detour.frame, detour.sigreturn)
            .returned()
            .write(tracee)?;
        tracee.set_signal_mask(mask | all_but_faults())?;
        if let Some(address) = dlerror {
            memory.write_all_at(&0u64.to_ne_bytes(), address)?;
        }
        let result = work(&detour);
        detour.restore(&registers)?;
        Ok(result)
    }

    /// Returns the result of the last system call that the function has made. Its own is lost on the way back.
    pub fn call(&self, function: u64, arguments: [u64; 3]) -> io::Result<i64> {
        let tracee = &self.paused.tracee;
        self.paused.registers.calling(function, arguments, &self.frame, self.sigreturn).write(tracee)?;
        let (mut signal, mut is_inside_call, mut last_result) = (0, false, 0);
        loop {
            tracee.resume_until_system_call(std::mem::take(&mut signal))?;
            match tracee.wait()? {
                Stop::Signal(number) => signal = number,
                // If the process is stopped meanwhile, this thread joins the others once we let it go.
                Stop::Interrupted | Stop::Suspended => {}
                Stop::SystemCall => {
                    let registers = Registers::read(tracee)?;
                    is_inside_call = !is_inside_call;
                    if !is_inside_call {
                        last_result = registers.call_result();
                    } else if registers.instruction() == self.sigreturn + SIGRETURN.len() as u64
                        && registers.stack() == self.frame.stack
                    {
                        self.stop_before_sigreturn(&registers)?;
                        return Ok(last_result);
                    } else if [libc::SYS_nanosleep, libc::SYS_clock_nanosleep]
                        .contains(&registers.call_number())
                    {
                        // It would overwrite the kernel's note of the sleep that we have interrupted.
                        registers.replace_call(tracee, libc::SYS_sched_yield, registers.instruction())?;
                    }
                }
            }
        }
    }

    /// A filter may kill a thread whose call is cancelled, so a harmless call is made instead.
    fn stop_before_sigreturn(&self, registers: &Registers) -> io::Result<()> {
        let tracee = &self.paused.tracee;
        registers.replace_call(tracee, libc::SYS_getpid, self.sigreturn)?;
        let mut signal = 0;
        loop {
            tracee.interrupt()?;
            tracee.resume(signal)?;
            match tracee.wait()? {
                Stop::Signal(number) => signal = number,
                _ => return Ok(()),
            }
        }
    }

    /// Until the last step, the frame would do the same.
    fn restore(&self, registers: &Registers) -> io::Result<()> {
        let tracee = &self.paused.tracee;
        for (address, bytes) in &self.variables {
            self.memory.write_all_at(bytes, *address)?;
        }
        self.vectors.write(tracee)?;
        if Registers::RESTART_IGNORES_SIGNALS
            && self.paused.interrupted.is_some()
            && self.has_signal_waiting()
        {
            // The signal must find the thread inside its call again.
            registers.write(tracee)?;
            tracee.resume_until_system_call(0)?;
            tracee.wait()?;
            return tracee.set_signal_mask(self.mask);
        }
        tracee.set_signal_mask(self.mask)?;
        registers.write(tracee)
    }

    /// Whether a signal with a handler has come during the detour.
    fn has_signal_waiting(&self) -> bool {
        let status = StatusFile::read(self.paused.tid);
        let set = |name| {
            status.as_ref().and_then(|status| u64::from_str_radix(status.field(name)?, 16).ok()).unwrap_or(0)
        };
        (set("SigPnd") | set("ShdPnd")) & set("SigCgt") & !self.mask != 0
    }

    /// Puts a C string at [`Self::data`].
    pub fn put_text(&self, text: &str) -> io::Result<u64> {
        assert!(text.len() < DATA_BYTES as usize / 2);
        self.memory.write_all_at(&[text.as_bytes(), &[0]].concat(), self.data).map(|()| self.data)
    }

    /// Calls a function whose first argument is where it stores a number, and returns that.
    pub fn call_for_number(&self, function: u64, argument: u64) -> io::Result<i32> {
        let (place, mut number) = (self.data + DATA_BYTES / 2, [0; 4]);
        self.call(function, [place, argument, 0])?;
        self.memory.read_exact_at(&mut number, place)?;
        Ok(i32::from_ne_bytes(number))
    }
}
