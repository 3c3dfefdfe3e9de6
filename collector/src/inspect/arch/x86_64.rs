//! The registers and the signal frame of x86-64.

use std::arch::x86_64::__cpuid_count;
use std::io;

use cutrace_ffi::wire::record;

use super::{KEEP_SIGNAL_STACK, SignalFrame};
use crate::inspect::blocked::BlockedCall;
use crate::inspect::ptrace::Tracee;

/// `mov rax, 15; syscall`, which is in every glibc.
pub const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
const SYSCALL_BYTES: u64 = 2;
const RED_ZONE: u64 = 128;
const NO_CALL: u64 = u64::MAX;
const DIRECTION_FLAG: u64 = 1 << 10;

// The kernel's own results, with which it restarts a call on the way back to the program.
const RESTART_SYS: i64 = -512;
const RESTART_NO_INTERRUPT: i64 = -513;
const RESTART_NO_HANDLER: i64 = -514;
const RESTART_BLOCK: i64 = -516;

const NT_X86_XSTATE: i32 = 0x202;
const LEGACY_BYTES: usize = 512;
const HEADER_BYTES: usize = 64;
/// Where ptrace puts the features that the machine has, and a signal frame its description of itself.
const SOFTWARE_AT: usize = 464;
const MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
/// A thread has room for these 8 kB only once it has used them.
const TILE_DATA: u64 = 1 << 18;

#[derive(Clone, Copy)]
pub struct Registers(libc::user_regs_struct);

/// The floating-point and vector registers, with the number of their set.
pub struct VectorState(i32, Vec<u8>);

impl Registers {
    pub fn read(tracee: &Tracee) -> io::Result<Self> {
        // SAFETY: any bits are valid registers.
        unsafe { tracee.read_set_as(libc::NT_PRSTATUS) }.map(Self)
    }

    pub fn write(&self, tracee: &Tracee) -> io::Result<()> {
        tracee.write_set_from(libc::NT_PRSTATUS, &self.0)
    }

    pub fn instruction(&self) -> u64 {
        self.0.rip
    }

    pub fn stack(&self) -> u64 {
        self.0.rsp
    }

    pub fn thread_pointer(&self, _: &Tracee) -> io::Result<u64> {
        Ok(self.0.fs_base)
    }

    /// At the exit of a system call.
    pub fn call_result(&self) -> i64 {
        self.0.rax as i64
    }

    /// At the entry of a system call.
    pub fn call_number(&self) -> i64 {
        self.0.orig_rax as i64
    }

    pub fn for_unwinding(&self) -> record::Registers {
        record::Registers { instruction: self.0.rip, stack: self.0.rsp, frame: self.0.rbp, link: 0 }
    }

    /// For a thread that has just been stopped: if that has cut a system call short, has the call go on when the thread
    /// does, and returns it. A signal's handler that runs first still interrupts it.
    pub fn restart_call(&mut self, _before: Option<BlockedCall>, _has_signal: bool) -> Option<BlockedCall> {
        let (number, own) = (self.0.orig_rax as i64, &mut self.0);
        if number >= 0 && number != libc::SYS_close && own.rax as i64 == -i64::from(libc::EINTR) {
            own.rax = RESTART_NO_HANDLER as u64;
        }
        let arguments = [own.rdi, own.rsi, own.rdx, own.r10, own.r8, own.r9];
        let call = BlockedCall { number, arguments, stack: own.rsp, instruction: own.rip };
        self.will_restart().then_some(call)
    }

    fn will_restart(&self) -> bool {
        let results = [RESTART_SYS, RESTART_NO_INTERRUPT, RESTART_NO_HANDLER, RESTART_BLOCK];
        self.0.orig_rax as i64 >= 0 && results.contains(&(self.0.rax as i64))
    }

    /// The registers with which the thread goes on after it has run other code. The kernel restarts its call from these.
    pub fn after_detour(&self, _interrupted: Option<BlockedCall>) -> Self {
        *self
    }

    /// Whether a signal that arrives during a detour fails to interrupt the call that is restarted.
    pub const RESTART_IGNORES_SIGNALS: bool = false;

    /// The registers for a call of `function`, which returns to `sigreturn` with the stack pointer of the frame.
    pub fn calling(
        &self,
        function: u64,
        [first, second, third]: [u64; 3],
        frame: &SignalFrame,
        _sigreturn: u64,
    ) -> Self {
        let (rsp, eflags) = (frame.stack - 8, self.0.eflags & !DIRECTION_FLAG);
        Self(libc::user_regs_struct {
            rip: function,
            rdi: first,
            rsi: second,
            rdx: third,
            rax: 0,
            orig_rax: NO_CALL,
            rsp,
            eflags,
            ..self.0
        })
    }

    /// As they are once the function that they are about to call has returned.
    pub fn returned(&self) -> Self {
        Self(libc::user_regs_struct { rsp: self.0.rsp + 8, ..self.0 })
    }

    /// At the entry of a system call: has the thread make another instead, and then go on at `instruction`.
    pub fn replace_call(&self, tracee: &Tracee, number: i64, instruction: u64) -> io::Result<()> {
        Self(libc::user_regs_struct { orig_rax: number as u64, rip: instruction, ..self.0 }).write(tracee)
    }

    /// The highest address of the stack that other code may use.
    pub fn free_stack(&self) -> u64 {
        self.0.rsp - RED_ZONE
    }

    /// A frame below `top`, from which the thread goes on as it would have.
    pub fn signal_frame(&self, vectors: &VectorState, mask: u64, top: u64, sigreturn: u64) -> SignalFrame {
        const WITH_XSTATE_AND_STACK_SEGMENT: u64 = 0b111;
        const CONTEXT_WORDS: u64 = 64;
        let (own, saved) = (&self.0, vectors.as_in_frame());
        let vectors_at = (top - saved.len() as u64) & !63;
        let stack = vectors_at - 8 * CONTEXT_WORDS;
        let (rax, rip) =
            if self.will_restart() { (own.orig_rax, own.rip - SYSCALL_BYTES) } else { (own.rax, own.rip) };
        #[rustfmt::skip]
        let words = [
            sigreturn, WITH_XSTATE_AND_STACK_SEGMENT, 0, 0, KEEP_SIGNAL_STACK, 0,
            own.r8, own.r9, own.r10, own.r11, own.r12, own.r13, own.r14, own.r15,
            own.rdi, own.rsi, own.rbp, own.rbx, own.rdx, rax, own.rcx, own.rsp, rip, own.eflags,
            own.cs | own.ss << 48, 0, 0, 0, 0, vectors_at, 0, 0, 0, 0, 0, 0, 0, 0, mask,
        ];
        let mut frame = SignalFrame { start: stack - 8, bytes: vec![0; (top - stack + 8) as usize], stack };
        frame.put(frame.start, bytemuck::cast_slice(&words));
        frame.put(vectors_at, &saved);
        frame
    }
}

impl VectorState {
    pub fn read(tracee: &Tracee) -> io::Result<Self> {
        let read = |set| Ok(Self(set, tracee.read_set(set)?));
        read(NT_X86_XSTATE).or_else(|_: io::Error| read(libc::NT_PRFPREG))
    }

    pub fn write(&self, tracee: &Tracee) -> io::Result<()> {
        tracee.write_set(self.0, &self.1)
    }

    /// A signal frame states its features and its size, which must be just what the kernel would have given the thread.
    fn as_in_frame(&self) -> Vec<u8> {
        let mut bytes = self.1.clone();
        let word_at = |at: usize| bytes.get(at..at + 8).map(bytemuck::pod_read_unaligned::<u64>);
        let (Some(possible), Some(in_use)) = (word_at(SOFTWARE_AT), word_at(LEGACY_BYTES)) else {
            bytes[SOFTWARE_AT..].fill(0);
            return bytes;
        };
        let features = possible & (in_use | !TILE_DATA);
        let ends = (2..63).filter(|bit| features >> bit & 1 != 0).map(|bit| __cpuid_count(0xd, bit));
        let size = ends.map(|leaf| leaf.ebx + leaf.eax).max().unwrap_or((LEGACY_BYTES + HEADER_BYTES) as u32);
        let description = [MAGIC[0], size + 4, features as u32, (features >> 32) as u32, size];
        bytes.resize(size as usize, 0);
        bytes[SOFTWARE_AT..][..size_of_val(&description)].copy_from_slice(bytemuck::cast_slice(&description));
        bytes.extend(MAGIC[1].to_ne_bytes());
        bytes
    }
}
