//! The size and direction of a copy.
//!
//! Runs in CUDA calls only, hidden.

use core::slice;

use cutrace_ffi::Ptr;
use cutrace_ffi::cuda::{
    ArrayDescriptor, BatchCopy3D, BatchOperand, CopyPlace, DevicePtr, MemoryType, OPERAND_IS_ARRAY,
    POINTER_DEVICE_ORDINAL, POINTER_MEMORY_TYPE, SUCCESS, Transfer,
};
use cutrace_ffi::wire::record::Direction;

use super::driver;

#[derive(Clone, Copy)]
enum Side {
    Host,
    /// With its ordinal, where the driver was asked.
    Device(Option<i32>),
    Array,
}

fn side_of_pointer(address: DevicePtr) -> Side {
    let (mut memory_type, mut ordinal) = (0u32, 0i32);
    let attributes = [POINTER_MEMORY_TYPE, POINTER_DEVICE_ORDINAL];
    let mut answers: [Ptr; 2] = [(&raw mut memory_type).cast(), (&raw mut ordinal).cast()];
    if let Some(ask) = driver::function!(cuPointerGetAttributes(u32, *const u32, *mut Ptr, DevicePtr)) {
        // SAFETY: each answer has its attribute's type. Memory that the driver doesn't know gets zeros.
        unsafe { ask(2, attributes.as_ptr(), answers.as_mut_ptr(), address) };
    }
    if memory_type == MemoryType::Device as u32 { Side::Device(Some(ordinal)) } else { Side::Host }
}

fn side_of_place(place: CopyPlace) -> Side {
    match MemoryType::from_number(place.memory_type.into()) {
        Some(MemoryType::Array) => Side::Array,
        Some(MemoryType::Device | MemoryType::Unified) => match side_of_pointer(place.device) {
            Side::Host if place.memory_type == MemoryType::Device as u32 => Side::Device(None),
            side => side,
        },
        Some(MemoryType::Host) | None => Side::Host,
    }
}

fn direction(from: Side, to: Side) -> Direction {
    match (from, to) {
        (Side::Host, Side::Host) => Direction::HostToHost,
        (Side::Host, Side::Device(_)) => Direction::HostToDevice,
        (Side::Host, Side::Array) => Direction::HostToArray,
        (Side::Device(_), Side::Host) => Direction::DeviceToHost,
        (Side::Device(Some(from)), Side::Device(Some(to))) if from != to => Direction::PeerToPeer,
        (Side::Device(_), Side::Device(_)) => Direction::DeviceToDevice,
        (Side::Device(_), Side::Array) => Direction::DeviceToArray,
        (Side::Array, Side::Host) => Direction::ArrayToHost,
        (Side::Array, Side::Device(_)) => Direction::ArrayToDevice,
        (Side::Array, Side::Array) => Direction::ArrayToArray,
    }
}

fn between(from: DevicePtr, to: DevicePtr) -> Direction {
    direction(side_of_pointer(from), side_of_pointer(to))
}

/// An array's extent in elements, and the bytes in one, if its format is a plain one.
fn array_shape(array: u64) -> Option<([usize; 3], usize)> {
    let mut descriptor = ArrayDescriptor::default();
    let ask = driver::function!(cuArray3DGetDescriptor_v2(*mut ArrayDescriptor, u64))?;
    // SAFETY: the driver has just accepted this array.
    (unsafe { ask(&mut descriptor, array) } == SUCCESS).then_some(())?;
    let channel_bytes = match descriptor.format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => return None,
    };
    Some((descriptor.extent, channel_bytes * descriptor.channels as usize))
}

pub(super) fn array_bytes(array: u64) -> Option<usize> {
    let (extent, element) = array_shape(array)?;
    Some(product(extent.map(|side| side.max(1))).saturating_mul(element))
}

fn product(extent: [usize; 3]) -> usize {
    extent.into_iter().fold(1, usize::saturating_mul)
}

fn measure_operation(copy: &BatchCopy3D) -> (Direction, usize) {
    let is_array = |operand: &BatchOperand| operand.operand_type == OPERAND_IS_ARRAY;
    let side = |operand| if is_array(operand) { Side::Array } else { side_of_pointer(operand.address) };
    let array = [&copy.source, &copy.destination].into_iter().find(|operand| is_array(operand));
    let element = array.map_or(1, |array| array_shape(array.address).map_or(0, |shape| shape.1));
    (direction(side(&copy.source), side(&copy.destination)), product(copy.extent).saturating_mul(element))
}

/// A batch has a direction only if all of its copies agree.
fn total(copies: impl Iterator<Item = (Direction, usize)>) -> Option<(Direction, usize)> {
    copies.reduce(|all, one| {
        (if all.0 == one.0 { all.0 } else { Direction::Unknown }, all.1.saturating_add(one.1))
    })
}

/// # Safety
/// If `succeeded`, the driver has just accepted the transfer's pointers.
pub(super) unsafe fn measure(transfer: Transfer, succeeded: bool) -> Option<(Direction, usize)> {
    // SAFETY: the caller's promise.
    unsafe {
        match transfer {
            Transfer::Directed(direction, bytes) => Some((direction, bytes)),
            Transfer::Unified(to, from, bytes) => {
                Some((if succeeded { between(from, to) } else { Direction::Unknown }, bytes))
            }
            _ if !succeeded => None,
            Transfer::Batch(.., 0) | Transfer::DeepBatch(_, 0) => None,
            Transfer::Flat(copy) => copy.as_ref().map(|copy| {
                let bytes = product([copy.width_bytes, copy.height, 1]);
                (direction(side_of_place(copy.source), side_of_place(copy.destination)), bytes)
            }),
            Transfer::Deep(copy) => copy.as_ref().map(|copy| {
                let bytes = product([copy.width_bytes, copy.height, copy.depth]);
                (direction(side_of_place(copy.source), side_of_place(copy.destination)), bytes)
            }),
            Transfer::Batch(to, from, sizes, count) => {
                total((0..count).map(|at| (between(*from.add(at), *to.add(at)), *sizes.add(at))))
            }
            Transfer::DeepBatch(copies, count) => {
                total(slice::from_raw_parts(copies, count).iter().map(measure_operation))
            }
        }
    }
}
