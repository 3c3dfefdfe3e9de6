//! No bytes make either parser panic. tests/fixtures/fuzzed holds the fuzzers' seeds, and what they have found.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::parsers::{drain_ring, read_file};
use crate::support::repository;

fn inputs(parser: &str) -> Vec<Vec<u8>> {
    let files = std::fs::read_dir(repository(&format!("tests/fixtures/fuzzed/{parser}"))).unwrap();
    files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect()
}

fn mutations(parser: &str) -> impl Strategy<Value = Vec<u8>> {
    let changes = prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6);
    (prop::sample::select(inputs(parser)), changes).prop_map(|(mut bytes, changes)| {
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        bytes
    })
}

#[test]
fn every_kept_input_is_survived() {
    inputs("file").iter().for_each(|bytes| read_file(bytes));
    inputs("ring").iter().for_each(|bytes| drain_ring(bytes));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn changed_blocks_are_survived(bytes in mutations("file")) {
        read_file(&bytes);
    }

    #[test]
    fn changed_rings_are_survived(bytes in mutations("ring")) {
        drain_ring(&bytes);
    }
}
