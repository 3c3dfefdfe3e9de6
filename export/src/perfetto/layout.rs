//! Lays sorted records out on tracks. A track's slices must nest, so one that does not goes on a track beside it.

use std::io;

use super::open_tracks::OpenTracks;
use super::packets::{Packets, Placement};
use super::projector::{Projector, RangeNumber};
use super::proto;
use super::record::Record;
use super::sorter::{Place, Sorter};
use super::tracks::{Row, Tracks};
use cutrace_model::Nanos;

/// The layers. Of records with the same times, a lower one is the outer. Push/pop ranges take those between the
/// first two, by their depth.
pub const START_END: u32 = 0;
pub const LAUNCH: u32 = 1 << 30;
pub const RUNTIME_CALL: u32 = LAUNCH + 1;
pub const DRIVER_CALL: u32 = LAUNCH + 2;
pub const INNERMOST: u32 = LAUNCH + 3;

struct OpenSlice {
    place: Place,
    /// The interned name and the number, if this is a range.
    range: Option<(u64, RangeNumber)>,
}

pub struct Layout<'a, 'b> {
    packets: &'a mut Packets<'b>,
    tracks: &'a mut Tracks<'b>,
    projections: Option<&'a mut Sorter>,
    group: Option<u32>,
    open_tracks: OpenTracks<OpenSlice>,
    projector: Projector,
    /// The launches that wait for their call, each as the start of that call, the group of its work and its arrow.
    launches: Vec<(Nanos, u32, Option<u64>)>,
    counter: i64,
    /// These two are kept for their memory alone.
    flows: Vec<u64>,
    described: Vec<u8>,
}

impl<'a, 'b> Layout<'a, 'b> {
    /// Lays out and writes the records. Ranges that launched work are added to `projections`.
    pub fn write(
        records: Sorter,
        packets: &'a mut Packets<'b>,
        tracks: &'a mut Tracks<'b>,
        projections: Option<&'a mut Sorter>,
    ) -> io::Result<()> {
        let mut layout = Self {
            packets,
            tracks,
            projections,
            group: None,
            open_tracks: OpenTracks::new(),
            projector: Projector::default(),
            launches: Vec::new(),
            counter: 0,
            flows: Vec::new(),
            described: Vec::new(),
        };
        records.drain(|place, bytes| {
            let (record, described) = Record::take(place.start, bytes).ok_or(io::ErrorKind::InvalidData)?;
            layout.add(place, record, described)
        })?;
        layout.close_until(Nanos(i64::MAX))
    }

    fn add(&mut self, place: Place, record: Record, described: &[u8]) -> io::Result<()> {
        if self.group.replace(place.group) != Some(place.group) {
            self.close_until(Nanos(i64::MAX))?;
            self.open_tracks = OpenTracks::new();
            self.projector = Projector::default();
            self.launches.clear();
            self.counter = 0;
        }
        self.close_until(place.start)?;
        if let Some((group, start, end)) = record.work {
            if let Row::Stream { gpu, .. } | Row::Queue { gpu, .. } = self.tracks.groups[group as usize].row {
                self.projector.launch((place.start, place.end), (gpu, start, end));
            }
            self.launches.push((place.start, group, record.flow));
            return Ok(());
        }
        let at = self.track_for(place)?;
        let mut event = Placement { track: self.open_tracks.uuid(at), ..Placement::default() };
        self.flows.clear();
        self.flows.extend(record.flow);
        if matches!(place.layer, RUNTIME_CALL | DRIVER_CALL) {
            for (_, group, flow) in self.launches.drain(..).filter(|launch| launch.0 == place.start) {
                self.flows.extend(flow);
                let stream = &mut self.tracks.groups[group as usize];
                stream.handle = stream.handle.or(record.stream_handle);
            }
        }
        let row = self.tracks.groups[place.group as usize].row;
        if matches!(row, Row::Memory { .. } | Row::Metric { .. }) {
            // A metric's record has its whole value, and one of memory only the change.
            let before = if matches!(row, Row::Memory { .. }) { self.counter } else { 0 };
            self.counter = before.saturating_add(record.change.unwrap_or(0));
            event.kind = proto::COUNTER;
            event.counter_value = Some(self.counter);
        } else if record.sample.is_some() {
            (event.kind, event.real_counter_value) = (proto::COUNTER, record.sample);
        } else if record.is_instant {
            event.kind = proto::INSTANT;
        } else {
            event.kind = proto::SLICE_BEGIN;
            let range = record.name.map(|name| (name, self.projector.open()));
            self.open_tracks.open(at, place.end, OpenSlice { place, range });
        }
        self.packets.add_event(place.start, Placement { flows: &self.flows, ..event }, described)
    }

    fn track_for(&mut self, place: Place) -> io::Result<usize> {
        let row = self.tracks.groups[place.group as usize].row;
        let is_for_start_end = place.layer == START_END;
        if let Some(at) = self.open_tracks.find_room(is_for_start_end, place.end) {
            return Ok(at);
        }
        // Perfetto draws tracks of one name as one.
        let suffix = if is_for_start_end {
            ": start/end ranges"
        } else if matches!(row, Row::Thread { .. }) && self.open_tracks.has_usual_track {
            ": overlapping"
        } else {
            ""
        };
        let uuid = self.tracks.add(self.packets, place.group, suffix)?;
        // One kernel is not inside another, however their times lie.
        let can_nest = !is_for_start_end && !matches!(row, Row::Stream { .. } | Row::Migrations { .. });
        Ok(self.open_tracks.add(uuid, is_for_start_end, can_nest))
    }

    fn close_until(&mut self, time: Nanos) -> io::Result<()> {
        while let Some((OpenSlice { place, range }, track)) = self.open_tracks.close_next(time) {
            let end = Placement { kind: proto::SLICE_END, track: track.uuid, ..Placement::default() };
            self.packets.add_event(place.end, end, &[])?;
            let thread = &self.tracks.groups[place.group as usize];
            let (Row::Thread { tid }, Some((name, number)), Some(projections)) =
                (thread.row, range, &mut self.projections)
            else {
                continue;
            };
            let image = thread.image;
            for (gpu, start, end) in self.projector.close(number, place.end) {
                let host_time = [("host_ns", crate::fields::Value::Count(place.end.since(place.start)))];
                self.packets.describe("range_on_gpu", name, &host_time, &mut self.described)?;
                // Its place among the open ranges orders it, since a depth counts only within its domain.
                let layer = if track.is_for_start_end { START_END } else { 1 + track.depth() as u32 };
                let group = self.tracks.group(image, Row::Projection { gpu, tid });
                projections.add(Place { group, start, end, layer }, |bytes| {
                    Record::default().put(start, &self.described, bytes)
                })?;
            }
        }
        Ok(())
    }
}
