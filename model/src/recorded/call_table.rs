//! Launches by their correlation ids. Those come nearly in order, so a table of pages is seldom searched, and is read
//! and written in the order of its memory.

use hashbrown::HashMap;

use crate::{ImageId, Launch};

pub type Key = (ImageId, u64);

const IDS_IN_A_PAGE: u64 = u64::BITS as u64;

struct Page {
    /// A bit for each id that is in the table.
    present: u64,
    /// For each id, one more than its place in `launches`, or 0 if it has never had one.
    places: [u8; IDS_IN_A_PAGE as usize],
    launches: Vec<Launch>,
}

#[derive(Default)]
pub struct CallTable {
    /// The place in `pages` of each page that is in use.
    directory: HashMap<Key, usize>,
    last_used: Option<(Key, usize)>,
    pages: Vec<Page>,
    free_pages: Vec<usize>,
    len: usize,
}

/// The key of its page, and its place among that page's ids.
fn split((image, id): Key) -> (Key, usize) {
    ((image, id / IDS_IN_A_PAGE), (id % IDS_IN_A_PAGE) as usize)
}

impl CallTable {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.free_pages.extend(self.directory.drain().map(|(_, place)| place));
        (self.last_used, self.len) = (None, 0);
    }

    #[inline]
    fn find(&mut self, page: Key) -> Option<usize> {
        if self.last_used.is_none_or(|last| last.0 != page) {
            self.last_used = Some((page, *self.directory.get(&page)?));
        }
        self.last_used.map(|last| last.1)
    }

    fn add_page(&mut self, key: Key) -> usize {
        let empty = |launches| Page { present: 0, places: [0; _], launches };
        let place = self.free_pages.pop().unwrap_or_else(|| {
            self.pages.push(empty(Vec::with_capacity(1)));
            self.pages.len() - 1
        });
        let mut launches = std::mem::take(&mut self.pages[place].launches);
        launches.clear();
        self.pages[place] = empty(launches);
        self.directory.insert(key, place);
        place
    }

    #[inline]
    pub fn insert(&mut self, key: Key, launch: Launch) {
        let (key, at) = split(key);
        let place = self.find(key).unwrap_or_else(|| self.add_page(key));
        let page = &mut self.pages[place];
        self.len += usize::from(page.present >> at & 1 == 0);
        page.present |= 1 << at;
        if page.places[at] == 0 {
            page.launches.push(launch);
            page.places[at] = page.launches.len() as u8;
        } else {
            page.launches[usize::from(page.places[at]) - 1] = launch;
        }
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> Option<Launch> {
        let (key, at) = split(key);
        let place = self.find(key)?;
        let page = &self.pages[place];
        (page.present >> at & 1 != 0).then(|| page.launches[usize::from(page.places[at]) - 1])
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<Launch> {
        let (launch, (key, at)) = (self.get(key)?, split(key));
        let place = self.find(key)?;
        self.len -= 1;
        self.pages[place].present &= !(1 << at);
        if self.pages[place].present == 0 {
            self.directory.remove(&key);
            self.free_pages.push(place);
            self.last_used = None;
        }
        Some(launch)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{NameId, Nanos, ThreadId};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_answers_as_a_plain_map_does(steps in prop::collection::vec((0..200u8, 0..2u32, 0..12u64), 0..600)) {
            let (mut table, mut plain) = (CallTable::default(), HashMap::new());
            for (time, (step, image, id)) in (0..).map(Nanos).zip(steps) {
                let key = (ImageId(image), id * 21);
                if step == 0 {
                    table.clear();
                    plain.clear();
                } else if step % 2 == 0 {
                    table.insert(key, Launch { thread: ThreadId(0), start: time, end: time, name: NameId::EMPTY, range: None });
                    plain.insert(key, time);
                } else {
                    prop_assert_eq!(table.get(key).map(|launch| launch.start), plain.get(&key).copied());
                    prop_assert_eq!(table.remove(key).map(|launch| launch.start), plain.remove(&key));
                }
                prop_assert_eq!(table.len(), plain.len());
            }
        }
    }
}
