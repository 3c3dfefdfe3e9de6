//! The few messages of Perfetto's trace format that we write. The numbers are those of its TracePacket.

use prost::Message;

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;
pub const COUNTER: i32 = 4;
pub const UNIT_BYTES: i32 = 3;
pub const STARTS_INTERNING: u32 = 1;
pub const USES_INTERNING: u32 = 2;

pub const PACKET_FIELD: u64 = 1;
pub const COMPRESSED_PACKETS_FIELD: u64 = 50;

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    /// An encoded [`TrackEvent`].
    #[prost(bytes, optional, tag = "11")]
    pub track_event: Option<Vec<u8>>,
    #[prost(message, optional, tag = "12")]
    pub interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    pub flags: u32,
    #[prost(message, optional, tag = "60")]
    pub track: Option<Track>,
}

/// An event on a track, as the tests read it. `Packets` writes the same fields by their numbers. Two that are encoded one after the other read as one, with the fields of both.
#[cfg(test)]
#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint64, optional, tag = "3")]
    pub category: Option<u64>,
    #[prost(message, repeated, tag = "4")]
    pub arguments: Vec<Argument>,
    #[prost(int32, tag = "9")]
    pub kind: i32,
    #[prost(uint64, optional, tag = "10")]
    pub name: Option<u64>,
    #[prost(uint64, tag = "11")]
    pub track: u64,
    #[prost(int64, optional, tag = "30")]
    pub counter_value: Option<i64>,
    #[prost(double, optional, tag = "44")]
    pub real_counter_value: Option<f64>,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub flows: Vec<u64>,
}

#[derive(Message)]
pub struct Argument {
    /// 0 for an item of an array.
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(oneof = "ArgumentValue", tags = "2, 3, 4, 5, 6, 17")]
    pub value: Option<ArgumentValue>,
    #[prost(message, repeated, tag = "11")]
    pub members: Vec<Argument>,
    #[prost(message, repeated, tag = "12")]
    pub items: Vec<Argument>,
}

#[derive(prost::Oneof)]
pub enum ArgumentValue {
    #[prost(bool, tag = "2")]
    Flag(bool),
    #[prost(uint64, tag = "3")]
    Count(u64),
    #[prost(int64, tag = "4")]
    Signed(i64),
    #[prost(double, tag = "5")]
    Real(f64),
    #[prost(string, tag = "6")]
    Text(String),
    #[prost(uint64, tag = "17")]
    Interned(u64),
}

#[derive(Message)]
pub struct Interned {
    #[prost(message, optional, tag = "1")]
    pub category: Option<InternedText>,
    #[prost(message, optional, tag = "2")]
    pub name: Option<InternedText>,
    #[prost(message, optional, tag = "3")]
    pub argument_name: Option<InternedText>,
    #[prost(message, optional, tag = "29")]
    pub argument_value: Option<InternedText>,
}

#[derive(Message)]
pub struct InternedText {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Message)]
pub struct Track {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub process: Option<Process>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<Thread>,
    #[prost(uint64, optional, tag = "5")]
    pub parent: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<Counter>,
}

#[derive(Message)]
pub struct Process {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(string, repeated, tag = "2")]
    pub command: Vec<String>,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Message)]
pub struct Thread {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub tid: u32,
    #[prost(string, tag = "5")]
    pub name: String,
}

#[derive(Message)]
pub struct Counter {
    #[prost(int32, tag = "3")]
    pub unit: i32,
    #[prost(string, tag = "6")]
    pub unit_name: String,
}
