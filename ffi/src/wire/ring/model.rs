//! The ring's own code under loom, which tries the orders that a weak memory model such as ARM's allows,
//! with up to three preemptions.

use super::accesses::{note_write, watch};
use super::*;

/// Two fill a chunk.
const WORDS: usize = 4000;
const CHUNKS: usize = 3;

#[repr(align(4096))]
struct Memory {
    _bytes: [u8; CHUNKS * CHUNK_BYTES],
}

#[derive(Clone, Copy)]
struct Arena(usize);

impl Arena {
    fn at(self, index: u32) -> Chunk {
        Chunk { index, address: (self.0 + index as usize * CHUNK_BYTES) as *mut u8 }
    }
}

impl ArenaChunks for Arena {
    fn chunk(&mut self, index: u32) -> Option<*mut u8> {
        Some(self.at(index).address)
    }

    fn release(&mut self, index: u32) {
        unreachable!("chunk {index} is the last, and is never left");
    }
}

/// Returns the first word of each record.
fn read(reader: &mut RingReader, mut arena: Arena) -> Vec<u64> {
    let mut words = Vec::new();
    reader.read(&mut arena, &mut words).expect("the ring is not corrupt");
    words.into_iter().step_by(WORDS).collect()
}

/// The third chunk that is written is a borrowed one or the first again, depending on how far the reader has come.
#[test]
fn records_arrive_once_and_in_order_and_no_word_is_raced_for() {
    const RECORDS: u64 = 5;
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let mut memory = Box::<Memory>::new_zeroed();
        let arena = Arena(memory.as_mut_ptr() as usize);
        let used = (0..CHUNKS).flat_map(|chunk| {
            [0, FIRST_RECORD, FIRST_RECORD + 8 * WORDS, LINK].map(|at| arena.0 + chunk * CHUNK_BYTES + at)
        });
        watch(used);
        // SAFETY: the memory outlives both threads.
        let writer = unsafe {
            (arena.0 as *mut RingHeader).write(RingHeader {
                postponed_count: AtomicU32::new(0),
                kept_count: AtomicU32::new(0),
                kept: std::array::from_fn(|_| AtomicU64::new(0)),
                head: AtomicU64::new(0),
                awaited: Default::default(),
                open_calls: core::array::from_fn(|_| OpenCall {
                    start_ticks: AtomicU64::new(0),
                    name: AtomicU64::new(0),
                }),
                dropped: Default::default(),
                tail: Tail(AtomicU64::new(0)),
            });
            RingWriter::new([arena.at(0), arena.at(1)])
        };
        let early = loom::thread::spawn(move || {
            let mut reader = RingReader::new(0);
            let seen: Vec<u64> = (0..3).flat_map(|_| read(&mut reader, arena)).collect();
            (reader, seen)
        });
        for record in 1..=RECORDS {
            assert!(writer.reserve(WORDS).is_some() || writer.next_chunk(|_| Some(arena.at(2))));
            let room = writer.reserve(WORDS).expect("a new chunk has room");
            note_write(room);
            // SAFETY: it was reserved.
            unsafe { room.write(record) };
            writer.commit(WORDS);
        }
        let (mut reader, mut seen) = early.join().expect("the reader does not panic");
        seen.extend((0..CHUNKS).flat_map(|_| read(&mut reader, arena)));
        assert_eq!(seen, Vec::from_iter(1..=RECORDS));
    });
}
