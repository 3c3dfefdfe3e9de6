//! The registers and the signal frame of aarch64.

use std::io;

use cutrace_ffi::wire::record;

use super::{KEEP_SIGNAL_STACK, SignalFrame};
use crate::inspect::blocked::BlockedCall;
use crate::inspect::ptrace::Tracee;

/// `mov x8, #139; svc #0`, which is in the vDSO.
pub const SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
const SYSCALL_BYTES: u64 = 4;
const NUMBER: usize = 8;
const FRAME: usize = 29;
const LINK: usize = 30;
/// The kind of the last branch, which the next instruction would have to suit.
const BRANCH_TYPE: u64 = 0b11 << 10;

const NT_ARM_TLS: i32 = 0x401;
const NT_ARM_SYSTEM_CALL: i32 = 0x404;
const NT_ARM_SVE: i32 = 0x405;
const VECTOR_BYTES: usize = 32 * 16;

#[derive(Clone, Copy)]
pub struct Registers(libc::user_regs_struct);

/// The floating-point and vector registers.
pub struct VectorState {
    plain: Vec<u8>,
    /// SVE's registers, of which the plain ones are a part, if the thread is using them.
    scalable: Option<Vec<u8>>,
}

impl Registers {
    pub fn read(tracee: &Tracee) -> io::Result<Self> {
        // SAFETY: any bits are valid registers.
        unsafe { tracee.read_set_as(libc::NT_PRSTATUS) }.map(Self)
    }

    pub fn write(&self, tracee: &Tracee) -> io::Result<()> {
        tracee.write_set_from(libc::NT_PRSTATUS, &self.0)
    }

    pub fn instruction(&self) -> u64 {
        self.0.pc
    }

    pub fn stack(&self) -> u64 {
        self.0.sp
    }

    pub fn thread_pointer(&self, tracee: &Tracee) -> io::Result<u64> {
        // SAFETY: any bits are a valid number.
        unsafe { tracee.read_set_as(NT_ARM_TLS) }
    }

    /// At the exit of a system call.
    pub fn call_result(&self) -> i64 {
        self.0.regs[0] as i64
    }

    /// At the entry of a system call.
    pub fn call_number(&self) -> i64 {
        self.0.regs[NUMBER] as i64
    }

    pub fn for_unwinding(&self) -> record::Registers {
        let own = &self.0;
        record::Registers { instruction: own.pc, stack: own.sp, frame: own.regs[FRAME], link: own.regs[LINK] }
    }

    /// For a thread that has just been stopped: if that has cut a system call short, has the call go on when the thread
    /// does, and returns it. The result has taken the place of the first argument, which only `before` still has.
    pub fn restart_call(&mut self, before: Option<BlockedCall>, has_signal: bool) -> Option<BlockedCall> {
        let own = &mut self.0;
        let call = before.filter(|call| call.stack == own.sp && call.arguments[1..] == own.regs[1..6])?;
        let has_failed = own.pc == call.instruction && own.regs[0] as i64 == -i64::from(libc::EINTR);
        if has_failed && !has_signal && call.number != libc::SYS_close {
            (own.regs[0], own.pc) = (call.arguments[0], own.pc - SYSCALL_BYTES);
        }
        // The kernel has moved any other call back itself.
        (own.pc + SYSCALL_BYTES == call.instruction).then_some(call)
    }

    /// The registers with which the thread goes on after it has run other code. By then the kernel has forgotten that it
    /// was to continue a timed wait, instead of beginning it anew.
    pub fn after_detour(&self, interrupted: Option<BlockedCall>) -> Self {
        let mut own = self.0;
        if interrupted.is_some_and(|call| call.keeps_deadline_in_kernel()) {
            own.regs[NUMBER] = libc::SYS_restart_syscall as u64;
        }
        Self(own)
    }

    /// Whether a signal that arrives during a detour fails to interrupt the call that is restarted.
    pub const RESTART_IGNORES_SIGNALS: bool = true;

    /// The registers for a call of `function`, which returns to `sigreturn` with the stack pointer of the frame.
    pub fn calling(&self, function: u64, arguments: [u64; 3], frame: &SignalFrame, sigreturn: u64) -> Self {
        let mut own = self.0;
        own.regs[..3].copy_from_slice(&arguments);
        own.regs[LINK] = sigreturn;
        (own.pc, own.sp, own.pstate) = (function, frame.stack, own.pstate & !BRANCH_TYPE);
        Self(own)
    }

    /// As they are once the function that they are about to call has returned.
    pub fn returned(&self) -> Self {
        *self
    }

    /// At the entry of a system call: has the thread make another instead, and then go on at `instruction`.
    pub fn replace_call(&self, tracee: &Tracee, number: i64, instruction: u64) -> io::Result<()> {
        Self(libc::user_regs_struct { pc: instruction, ..self.0 }).write(tracee)?;
        tracee.write_set_from(NT_ARM_SYSTEM_CALL, &(number as i32))
    }

    /// The highest address of the stack that other code may use.
    pub fn free_stack(&self) -> u64 {
        self.0.sp
    }

    /// A frame below `top`, from which the thread goes on as it would have, but for the upper parts of SVE's registers.
    pub fn signal_frame(&self, vectors: &VectorState, mask: u64, top: u64, _sigreturn: u64) -> SignalFrame {
        const CONTEXT_AT: u64 = 128;
        const MACHINE_AT: u64 = CONTEXT_AT + 176;
        const RECORDS_AT: u64 = MACHINE_AT + 288;
        const FRAME_BYTES: u64 = RECORDS_AT + 4096;
        const VECTOR_RECORD: [u32; 2] = [0x4650_8001, 16 + VECTOR_BYTES as u32];
        let (own, stack) = (&self.0, (top - FRAME_BYTES) & !15);
        let mut frame = SignalFrame { start: stack, bytes: vec![0; FRAME_BYTES as usize], stack };
        frame.put(stack + CONTEXT_AT, bytemuck::cast_slice(&[0, 0, 0, KEEP_SIGNAL_STACK, 0, mask]));
        let machine = [&[0][..], &own.regs, &[own.sp, own.pc, own.pstate]].concat();
        frame.put(stack + MACHINE_AT, bytemuck::cast_slice(&machine));
        let (registers, status) = vectors.plain.split_at(VECTOR_BYTES);
        frame.put(
            stack + RECORDS_AT,
            &[bytemuck::cast_slice(&VECTOR_RECORD), &status[..8], registers].concat(),
        );
        frame
    }
}

impl VectorState {
    pub fn read(tracee: &Tracee) -> io::Result<Self> {
        const FLAGS_AT: usize = 12;
        let scalable = tracee
            .read_set(NT_ARM_SVE)
            .ok()
            .filter(|set| set.get(FLAGS_AT).is_some_and(|flags| flags & 1 != 0));
        Ok(Self { plain: tracee.read_set(libc::NT_PRFPREG)?, scalable })
    }

    pub fn write(&self, tracee: &Tracee) -> io::Result<()> {
        match &self.scalable {
            Some(set) => tracee.write_set(NT_ARM_SVE, set),
            None => tracee.write_set(libc::NT_PRFPREG, &self.plain),
        }
    }
}
